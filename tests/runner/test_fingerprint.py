import functools
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jgibbs as jg
from jgibbs.runner.fingerprint import code_digest
from tests.experiments import MEAN

SOURCES = {
    "literal": "def part(x): return x - {}",
    "default": "def part(x, t={}): return x - t",
    "closure": "part = (lambda t: lambda x: x - t)({})",
    "global": "T = {}\ndef part(x): return (lambda: x - T)()",
    "array": "T = np.full(3, {})\ndef part(x): return x - T",
    "namespace": "c = SimpleNamespace(t={})\ndef part(x): return x - c.t",
    "module": "c = type(np)('config')\nc.T = {}\ndef part(x): return x - c.T",
    "helper": "def cut(): return {}\ndef part(x): return x - cut() if x else part(1)",
    "partial": "part = functools.partial(np.subtract, {})",
    "jitted": "part = jax.jit(lambda x: x - {})",
    "instance": "class Cut:\n def __call__(self, x): return x - self.t\npart = Cut()\npart.t = {}",
    "base": "class Base(jg.Model):\n def loss(self, w, x, y): return {}\nclass part(Base): pass",
    "flag": "class part(jg.Model):\n convex = {} > 1\n def loss(s, *a): return super().loss(*a)",
    "static": "class part(jg.Model):\n @staticmethod\n def loss(w, x, y): return {}",
}


def define(source, value):
    modules = {"functools": functools, "jax": jax, "jg": jg, "np": np}
    namespace = modules | {"SimpleNamespace": SimpleNamespace, "__name__": "__main__"}
    exec(source.format(value), namespace)
    return namespace["part"]


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_digest_follows_what_the_code_reads(source):
    first, again, edited = (code_digest(define(source, value)) for value in (1, 1, 2))
    assert first == again != edited


def test_a_digest_is_the_same_in_another_process():
    code = (
        "from tests.runner.test_fingerprint import *;"
        "print(*(code_digest(define(source, 1)) for source in SOURCES.values()))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert printed == [code_digest(define(source, 1)) for source in SOURCES.values()]


def test_a_librarys_code_has_none():
    assert {code_digest(owner) for owner in (jg.Logistic, jax.nn.relu, jax.nn.tanh)} == {None}


def test_a_run_is_not_resumed_after_a_global_changed(tmp_path):
    def run(cut):
        gate = define("T = {}\ndef part(x, log_odds): return log_odds.max() - T", cut)
        return jg.sweep(MEAN.set(threshold=None, gate=gate), trials=32, out=tmp_path)

    assert run(1).identical(run(1))
    with pytest.raises(jg.InputError, match="the code of method.gate, or a value it reads"):
        run(2)
