"""The options with which XLA compiles our programs for a CPU. They reach no one else's."""

from typing import Any

import jax

# Turns off the fusion that `fusion.py` describes.
SAFE_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}

# It cuts each long sum into three loops, none of which is vectorised or fused with its terms.
_SLOW_PASS = "tree_reduction_rewriter"

# Splitting each small loop between cores that are all busy costs a fifth of their time.
_ONE_CORE = {
    "xla_disable_hlo_passes": f"{_SLOW_PASS},cpu-parallel-task-assigner",
    "xla_cpu_multi_thread_eigen": False,
}

RUN_ONCE = {"xla_backend_optimization_level": 0}
"""For a program that takes far longer to compile than to run."""


def cpu_options(one_core: bool = False) -> dict[str, Any]:
    """XLA options for the CPU's widest vectors. Under JAX 0.10 they also halve the compile time.

    `one_core` is for a program that every core runs a copy of.
    """
    options: dict[str, Any] = {
        "xla_cpu_prefer_vector_width": 512,
        "xla_disable_hlo_passes": _SLOW_PASS,
    }
    options["xla_cpu_parallel_codegen_split_count"] = 1  # splitting small programs only adds work
    # JAX 0.11 has only the new emitters, and at level 1 it miscompiles a vmapped Newton loop.
    if jax.__version_info__ < (0, 11):
        options |= {"xla_backend_optimization_level": 1, "xla_cpu_use_fusion_emitters": False}
    return options | SAFE_OPTIONS | (_ONE_CORE if one_core else {})
