"""The programs that a GPU would get, lowered and compiled for one without a device."""

import re

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import topologies

import jgibbs as jg
from jgibbs.compiler import programs
from jgibbs.compiler.linalg import eigh
from jgibbs.compiler.precision import precision
from jgibbs.runner import worker
from jgibbs.runner.grid import build_grid
from jgibbs.runner.hardware import Hardware
from jgibbs.runner.plan import make_plan
from jgibbs.samplers.langevin_kernel import LangevinKernel
from jgibbs.simulation.statistics import select_statistics
from tests.experiments import LOGISTIC, MEAN

GIBBS = LOGISTIC.set(alpha=10.0, prior_scale=2.0)
H100 = Hardware("gpu", 1, 1, 60 * 10**9)  # JAX takes three quarters of its 80 GB
H100_CONFIG = """
    platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
    gpu_device_info {
      cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
      threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
      block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
      registers_per_block_limit: 65536 registers_per_core_limit: 65536
      shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
      shared_memory_per_core: 233472 l2_cache_size: 52428800
      device_memory_size: 84929347584 memory_bandwidth: 3352320000000
    }
"""


@pytest.fixture(autouse=True)
def traced_for_a_gpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(programs, "_programs", {})


def wide_programs(experiment, axes, trials, dtype):
    """What a worker would call on an H100: functions, their arrays, and the planned bytes."""
    cells, wanted = build_grid(experiment, axes).experiments, select_statistics(None)
    plan = make_plan(cells, H100, trials=trials, seed=0, dtype=dtype, wanted=wanted)
    group = plan.groups[0]
    chunk, (shared, each) = plan.chunk(group, plan.blocks), plan.bytes(group)
    at_once, lanes = plan.cells_at_once(group, chunk), plan.lanes(group, 0, chunk)
    placed = worker.Worker(plan)._place(0, frozenset(group.rows), at_once)
    world, model, solver, wanted, optimum, calls = placed

    def program(function, *arguments):
        arrays, rest = eqx.partition(arguments, lambda leaf: hasattr(leaf, "shape"))
        return lambda arrays: function.__wrapped__(*eqx.combine(arrays, rest)), arrays

    indices = np.arange(chunk, dtype=np.uint32)
    parts = world, model, solver, optimum
    draw = program(worker._draw, np.uint32(0), indices, *parts, group.padded.sizes, lanes)
    yield *draw, chunk * (shared + each)
    blocks, _ = jax.eval_shape(*draw)
    *_, width, cells = max(calls, key=lambda call: call[2])
    evaluate = program(worker._evaluate, cells, world, optimum, blocks, width, lanes, wanted, None)
    yield *evaluate, chunk * (shared + len(cells.pool) * each)


def lowered(function, *arguments):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",))


def assert_fit_for_cuda(function, *arguments):
    text = lowered(function, *arguments).as_text()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    rough = [line for line in products if "precision = [HIGHEST, HIGHEST]" not in line]
    assert products
    assert not rough, f"{len(rough)} of {len(products)} products may use TF32"
    assert not re.search(r"callback|stablehlo\.(send|recv|infeed|outfeed)", text)
    return text


@pytest.mark.slow
@pytest.mark.parametrize(
    "experiment",
    [
        LOGISTIC,
        pytest.param(GIBBS, marks=pytest.mark.slow),
        pytest.param(LOGISTIC.set(d=200), marks=pytest.mark.slow),
        pytest.param(GIBBS.set(method=jg.EntropyMin()), marks=pytest.mark.slow),
        pytest.param(GIBBS.set(method=jg.EntropyMin(), sampler="laplace"), marks=pytest.mark.slow),
    ],
)
def test_the_gradient_of_an_estimate(experiment):
    def risk(nu):
        soft = {"softness": 0.1} if experiment.has("softness") else {}
        found = jg.estimate(experiment.set(nu=nu, **soft), jax.random.key(0))
        return sum(found[name].mean for name in ("risk", "gen_error", "skl") if name in found)

    assert_fit_for_cuda(jax.value_and_grad(risk), 0.05)


@pytest.mark.slow
def test_a_wide_sweep():
    with precision("float32"):
        for function, arrays, _ in wide_programs(GIBBS, {"eta": [1, 2]}, 1024, "float32"):
            assert_fit_for_cuda(function, arrays)


def operations(parent):
    return [op for region in parent.regions for block in region for op in block]


def has_fixed_length(loop):
    """Whether it runs while a counter is below a constant, as XLA needs to count its passes."""
    names = [op.operation.name for op in loop.regions[0].blocks[0]]
    return sorted(names) == ["stablehlo.compare", "stablehlo.constant", "stablehlo.return"]


def control_around(program, function):
    """For each operation that a function wrote, the loops and branches that hold it.

    They are listed from the outermost, as `fixed`, `unknown` or `branch`.
    """
    functions = {op.sym_name.value: op for op in program.compiler_ir().body}

    def walk(parent, around, is_inside):
        for op in operations(parent):
            name, inside = op.operation.name, is_inside or function in str(op.location)
            if name == "func.call":
                yield from walk(functions[op.callee.value], around, inside)
            elif name == "stablehlo.while":
                kind = "fixed" if has_fixed_length(op) else "unknown"
                yield from walk(op, (*around, kind), inside)
            elif name in ("stablehlo.case", "stablehlo.if"):
                yield from walk(op, (*around, "branch"), inside)
            elif inside:
                yield around

    found = set(walk(functions["main"], (), False))
    assert found, f"{function} is not in the program"
    return found


def risk_of(x):
    return jg.Risk.of(jg.Term(jg.Logistic(), jg.Rows.uniform(x, jnp.sign(x[:, 0]))))


KEYS, ROWS = jax.eval_shape(lambda: (jax.random.split(jax.random.key(0), 8), jnp.ones((8, 99, 2))))


def test_the_host_does_not_wait_for_each_step_of_sgld():
    def sample(key, x):
        return jg.SGLD().sample(key, jg.Gibbs(risk_of(x), 10.0), jnp.zeros(2)).draws

    found = control_around(lowered(jax.vmap(sample), KEYS, ROWS), "LangevinKernel.sample")
    assert {around[-1] for around in found} == {"fixed"}


def test_a_loop_of_steps_whose_length_is_unknown_would_be_seen():
    def sample(steps):
        kernel = LangevinKernel(lambda _, z: z, 0.1)
        start = kernel.init(jax.random.key(0), 0, jnp.zeros(2))
        return jax.lax.fori_loop(0, steps, lambda _, state: kernel.sample(state), start).z

    assert control_around(lowered(sample, 3), "LangevinKernel.sample") == {("unknown",)}


@pytest.mark.parametrize("solver", [jg.GradientDescent(), jg.Adam(train_steps=37)], ids=repr)
def test_every_loop_around_a_step_of_a_descent_has_a_fixed_length(solver):
    def train(key, x):
        return solver.solve(key, risk_of(x), jnp.zeros(2))

    found = control_around(lowered(jax.vmap(train), KEYS, ROWS), "Descent.resume")
    assert {kind for around in found for kind in around} == {"fixed"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "step", "levels"),
    [
        ({"solver": "adam", "rounds": 3}, "Descent.resume", slice(None)),
        ({"sampler": "sgld", "alpha": 10.0, "n": 100}, "LangevinKernel.sample", slice(-1, None)),
    ],
    ids=["adam", "sgld"],
)
def test_the_steps_of_a_wide_sweep_are_in_loops_of_a_fixed_length(settings, step, levels):
    with precision("float32"):
        *_, (evaluate, arrays, _) = wide_programs(LOGISTIC.set(**settings), {}, 1024, "float32")
        found = control_around(lowered(evaluate, arrays), step)
    assert {kind for around in found for kind in around[levels]} == {"fixed"}


@pytest.mark.usefixtures("x64")
def test_eigh_takes_a_capped_batch_and_has_the_usual_values_and_gradients():
    roots = np.random.default_rng(0).normal(size=(3, 700, 3, 3))

    def fourth_powers(decompose):
        def one(root):
            values, vectors = decompose(root @ root.T)
            return (values * vectors**4)[0].sum()

        return jax.jit(jax.vmap(jax.vmap(jax.value_and_grad(one))))

    ours, usual = fourth_powers(eigh), fourth_powers(jnp.linalg.eigh)
    jax.tree.map(np.testing.assert_allclose, ours(roots), usual(roots))
    with jax.default_matmul_precision("highest"):
        text = assert_fit_for_cuda(ours, roots)
    assert set(re.findall(r"syevd.*: \(tensor<(\w+)x3x3xf64>", text)) == {"1024", "52"}


BENCHMARK = LOGISTIC.set(nu=0.01, n=1000)
GRID = {"lam": [0.5, 1, 3, 10, 30], "threshold": [0, 0.5, 1, 2]}
CHAINS = BENCHMARK.set(mu=2.0, n=50, lam=4, alpha=100.0, prior_scale=1.0)
WIDE = {
    "logistic, float64": (BENCHMARK, GRID, "float64"),
    "logistic, float32": (BENCHMARK, GRID, "float32"),
    "mean": (MEAN, {"lam": np.arange(32), "threshold": np.linspace(0, 3, 32)}, "float64"),
    "d = 100": (LOGISTIC.set(n=100, d=100, mu=0.15), GRID | {"lam": [1, 4]}, "float64"),
    "HMC at d = 100": (CHAINS.set(d=100, mu=0.15), {}, "float32"),
} | {
    name: (CHAINS.set(sampler=name), {}, "float32") for name in ("hmc", "nuts", "sgld", "annealed")
}


@pytest.mark.slow
@pytest.mark.parametrize(("experiment", "axes", "dtype"), WIDE.values(), ids=WIDE)
def test_the_plan_allows_the_memory_that_an_h100s_compiler_takes(experiment, axes, dtype):
    """It needs `pip install jax-cuda13-plugin`, CUDA's ptxas, and JAX_PLATFORMS=cpu."""
    pytest.importorskip("jax_cuda13_plugin")
    h100 = topologies.get_topology_desc("", "cuda", target_config=H100_CONFIG, topology="1x1x1")
    there = jax.sharding.SingleDeviceSharding(h100.devices[0])
    with precision(dtype):
        for function, arrays, planned in wide_programs(experiment, axes, 2**18, dtype):
            shapes = jax.tree.map(
                lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=there), arrays
            )
            compiled = jax.jit(function).lower(shapes).compile({"xla_gpu_autotune_level": 0})
            use = compiled.memory_analysis()
            needed = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes
            print(f"planned {planned / 1e9:.2f} GB, compiled {needed / 1e9:.2f} GB")
            assert needed <= planned <= H100.memory
