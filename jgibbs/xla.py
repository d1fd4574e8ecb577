"""Keeping clear of faults in JAX's CPU compiler.

A reduction that is fused with a product can give wrong values: in JAX 0.10 on more than 32,768 rows
in float32 (jax-ml/jax#39103), and in 0.11 if a matrix is constant. The programs that jgibbs
compiles turn that fusion off. But `estimate` can be part of a caller's program, which only the
environment reaches.
"""

import os

_OPTION = "xla_cpu_experimental_ynn_fusion_type"
SAFE_OPTIONS = {_OPTION: "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}


def avoid_wrong_reductions() -> None:
    """It takes effect if JAX has not computed anything yet."""
    flags = os.environ.get("XLA_FLAGS", "")
    if _OPTION not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} --{_OPTION}={SAFE_OPTIONS[_OPTION]}".strip()


def hide_false_cache_errors() -> None:
    """JAX 0.10.1 logs a page of errors for each cached program that it loads (jax-ml/jax#38445).

    It takes two tuning hints for features that the CPU lacks, and then runs the program rightly.
    Its log has no finer filter than the level. Errors that stop a program are still raised.
    """
    import jax
    import jaxlib.utils

    cached = jax.config.jax_compilation_cache_dir  # type: ignore[attr-defined]
    chosen = os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") != "1"  # 1 is JAX's default
    if cached and not chosen and jax.__version_info__ < (0, 10, 2):
        jaxlib.utils.absl_set_min_log_level(3)
