"""What it takes to get right and fast programs from JAX. Nothing here knows of learning.

Each work-around gives its reason where it is defined. This says when it can go:

| Work-around | Can go when |
|---|---|
| `fusion`, `options.SAFE_OPTIONS` | its test in `tests/compiler/test_still_needed.py` fails |
| `tracing.in_memory`, `precision.fresh_view`, the repair in `cache`, Threefry | likewise |
| `elementary` | `python -m benchmarks.work_arounds` shows that it saves nothing |
| `cache.hide_false_cache_errors` | JAX 0.10.1 is not supported |
| the lower optimisation level in `options`, `linalg.dot` | JAX 0.10 is not supported |
| `linalg.eigh` | `jnp.linalg.eigh` of a million small matrices fits in a GPU's memory |
"""
