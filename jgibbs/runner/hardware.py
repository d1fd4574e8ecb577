"""What a run has to work with, within the limits of its container, SLURM job or Dask worker."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import joblib
import psutil

_ROOT = Path("/")
# For each version of Linux's control groups: its folder, and the names of a group's limit, its
# use, and the part of that use which is file cache that the kernel would give back.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": (
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ),
}


class Hardware(NamedTuple):
    """`workers` run chunks side by side, and each device has `memory` bytes free."""

    platform: str
    devices: int
    workers: int
    memory: int

    @property
    def is_cpu(self) -> bool:
        return self.platform == "cpu"


def detect_hardware() -> Hardware:
    devices = jax.local_devices()
    if devices[0].platform == "cpu":
        return Hardware("cpu", len(devices), max(host_cores(), len(devices)), host_memory())
    memory = min(map(_device_memory, devices))
    return Hardware(devices[0].platform, len(devices), len(devices), memory)


def _device_memory(device: jax.Device) -> int:
    """The bytes that JAX may still take there. If they are fewer, a worker shrinks its batches."""
    stats = device.memory_stats() or {}  # some allocators report nothing
    limit = stats.get("bytes_limit") or min(host_memory(), 2**33)
    return max(0, limit - stats.get("bytes_in_use", 0))


def dask_hardware() -> Hardware:
    """What one thread of the calling Dask worker may use."""
    from distributed import get_worker

    hardware, worker = detect_hardware(), get_worker()
    memory, limit = hardware.memory, worker.memory_manager.memory_limit
    if hardware.is_cpu and limit:
        memory = min(memory, _left_of(limit))
    return hardware._replace(memory=memory // worker.state.nthreads)


def host_cores() -> int:
    cores = joblib.cpu_count()  # which knows the affinity mask and a container's quota
    return min(cores, _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE") or cores)


def host_memory() -> int:
    """The bytes that this process may still take."""
    free = [psutil.virtual_memory().available, *_free_in_cgroups()]
    if megabytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"):
        free.append(_left_of(megabytes * 2**20))
    return max(0, min(free))


def _slurm(name: str) -> int:
    """A job's allowance, which SLURM does not always enforce through a control group. Or 0."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdigit() else 0


def _left_of(limit: int) -> int:
    return max(0, limit - psutil.Process().memory_info().rss)


def _free_in_cgroups() -> Iterator[int]:
    """Under each limit on this process's control group, and on the groups above it."""
    membership = _ROOT / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUPS:
            continue
        top, limit, used, cache = _CGROUPS[controller]
        group = Path(path.lstrip("/"))
        for folder in (_ROOT / top / part for part in (group, *group.parents)):
            try:
                left = int((folder / limit).read_text()) - int((folder / used).read_text())
            except (OSError, ValueError):  # a container hides the group, or its limit is "max"
                continue
            yield left + _statistic(folder / "memory.stat", cache)


def _statistic(path: Path, name: str) -> int:
    words = path.read_text().split() if path.exists() else []
    return int(words[words.index(name) + 1]) if name in words else 0
