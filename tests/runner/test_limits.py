"""What a run may use, on made-up machines."""

import errno
import fcntl
import os
from types import SimpleNamespace

import pytest

import jgibbs as jg
from jgibbs.files import locked
from jgibbs.runner import hardware
from tests.experiments import MEAN

GB = 2**30
JOB_V2 = {
    "proc/self/cgroup": "0::/job/step",
    "sys/fs/cgroup/job/step/memory.max": "max",
    "sys/fs/cgroup/job/step/memory.current": GB,
    "sys/fs/cgroup/job/memory.max": 4 * GB,
    "sys/fs/cgroup/job/memory.current": 3 * GB,
    "sys/fs/cgroup/job/memory.stat": f"anon 5\ninactive_file {GB}",
}
CONTAINER_V1 = {
    "proc/self/cgroup": "5:cpu,cpuacct:/\n4:memory:/docker/abc",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": 3 * GB,
    "sys/fs/cgroup/memory/memory.usage_in_bytes": GB,
}


@pytest.fixture(autouse=True)
def large_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "_ROOT", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=512 * GB))
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: SimpleNamespace(rss=GB))
    monkeypatch.setattr("joblib.cpu_count", lambda: 48)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


def test_with_no_limits_it_has_the_machine():
    assert hardware.detect_hardware()[2:] == (48, 512 * GB)


@pytest.mark.parametrize("files", [JOB_V2, CONTAINER_V1])
def test_a_control_group_limits_the_memory(files, tmp_path):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert hardware.host_memory() == 2 * GB
    with pytest.raises(jg.InputError, match="only 2.1 GB is free"):
        jg.sweep(MEAN.set(lam=10**6))


@pytest.mark.parametrize(
    "job",
    [{"CPUS_PER_TASK": 4, "MEM_PER_NODE": 8192}, {"CPUS_ON_NODE": 4, "MEM_PER_CPU": 2048}],
)
def test_a_slurm_job_limits_the_cores_and_the_memory(job, monkeypatch):
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert hardware.detect_hardware()[2:] == (4, 7 * GB)


@pytest.mark.parametrize(
    ("stats", "memory"),
    [
        (None, 8 * GB),
        ({"bytes_limit": 60 * GB}, 60 * GB),
        ({"bytes_limit": 60 * GB, "bytes_in_use": 45 * GB}, 15 * GB),
    ],
)
def test_a_gpu_has_the_memory_that_it_reports_less_what_is_in_use(stats, memory, monkeypatch):
    device = SimpleNamespace(platform="gpu", memory_stats=lambda: stats)
    monkeypatch.setattr("jax.local_devices", lambda: [device])
    assert hardware.detect_hardware() == ("gpu", 1, 1, memory)


def remove_locks(monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_that_refuses_locks_is_named(code, tmp_path, monkeypatch):
    remove_locks(monkeypatch, code)
    with pytest.raises(jg.InputError, match="file system of .* has no locks"), locked(tmp_path):
        pass


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_a_file_system_that_lacks_flock_is_held_by_a_file(tmp_path, monkeypatch):
    remove_locks(monkeypatch, errno.ENOSYS)
    refused = pytest.raises(jg.InputError, match="another run.*without locks")
    with locked(tmp_path), refused, locked(tmp_path):
        pass
    with locked(tmp_path):
        assert (tmp_path / ".lock").exists()
