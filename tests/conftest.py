import gc
import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from jgibbs.compiler.options import SAFE_OPTIONS, cpu_options

# The first process on a GPU would otherwise take most of its memory, and leave its children none.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# Compiling dominates these tests, and many of them share programs.
CACHE = Path(__file__).parent.parent / ".jax_cache"
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(CACHE))
jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)

# Every program and child process compiles as quickly as the eager entry points. None gets the
# options that make it safe, as a user's would not, so that a program which lacks its guard fails.
_quick = {name: value for name, value in cpu_options().items() if name not in SAFE_OPTIONS}
_flags = " ".join(f"--{name}={str(value).lower()}" for name, value in _quick.items())
os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {_flags}".strip()

# Tracing makes many small objects, and each full collection walks all that earlier tests cached.
gc.set_threshold(50_000, 20, 100)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="module")
def free_compiled_programs():
    """Each holds memory maps, and Linux aborts a process that has 65,530 of them."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture(scope="session")
def data_folder():
    if "JGIBBS_DATA" not in os.environ:
        pytest.skip("JGIBBS_DATA does not name the folder of real data sets")
    return Path(os.environ["JGIBBS_DATA"])
