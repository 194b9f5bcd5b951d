"""References that are computed after a launch has overwritten their input."""

import contextlib
import types

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import checking, runtime
from tileworkbench.ir.location import register_cell

SPOILED = "a reference that reads what the kernel overwrote"
UNPLACED = "a reference that may read what the kernel overwrote"
FUNCTIONS = """
def run(): ct.launch(None, (4,), absolute, (x,)); return x
def ref(t): return t.abs()
def of_global(): return ref(x)
def of_layout(): return ref(start).view(x.shape).to(x.dtype)
def judge(ours, theirs): return tw.check(ours, theirs)
def early_pair(): e = ref(x); return run(), e
def late_pair(): return run(), ref(x)
def either(tiled): return run() if tiled else ref(start)
def shadowing():
    def inner(x): return x.abs()
    return torch.stack([inner(x) for x in start])
class Holder:
    def reference(self): return self.t.abs()
class Settings(dict):
    __getattr__ = dict.__getitem__
settings = Settings(scale=1)
def scaled(t, n=2): return scaled(t, n - 1) if n else settings.scale * ref(t)
holder = Holder(); holder.t = x
"""


@ct.kernel
def absolute(x):
    ct.store(x, (ct.bid(0),), ct.abs(ct.load(x, (ct.bid(0),), (16,))))


def outcome(code, watched, file=None):
    x, source = torch.linspace(-1, 1, 64), FUNCTIONS + code
    names = {"x": x, "start": x.clone(), "absolute": absolute, "ct": ct, "tw": tw, "torch": torch}
    names["opaque"] = types.SimpleNamespace(go=(names["run"]() for _ in range(2)).__next__)
    with runtime.observe(checking.Evidence()) if watched else contextlib.nullcontext():
        exec(compile(source, file or register_cell("hindsight", source, source), "exec"), names)
    return names["c"].problem or "; ".join(names["c"].doubts)


@pytest.mark.parametrize("watched", [False, True], ids=["script", "cell"])
@pytest.mark.parametrize(
    "code",
    [
        "run(); e = ref(x); c = tw.check(x, e)",
        "run(); e = of_global(); ref(start); d = (2, 3); torch.ones(d); tw.device(); c = tw.check(x, e)",
        "run(); c = tw.check(x, of_global())",
        "run(); c = tw.check(x, holder.reference())",
        "run(); e = torch.nn.ReLU()(x); c = tw.check(x, e)",
        "opaque.go(); e = ref(*[x]); c = tw.check(x, e)",
        "run(); e = torch.empty(64); e.copy_(ref(x)); c = tw.check(x, e)",
        "run(); e = torch.empty(64); torch.abs(x, out=e); c = tw.check(x, e)",
        "run(); copy = x.clone(); c = tw.check(x, lambda: ref(copy))",
        "run(); y = x.clone(); c = tw.check(y, lambda: ref(y))",
        "run(); c = judge(x, ref(x))",
        "run(); e = torch.stack([x.abs() for x in x]); c = tw.check(x, e)",
        "run(); e = (lambda x=x: x.abs())(); c = tw.check(x, e)",
        "run(); e = ref(x[:32]); c = judge(theirs=e, ours=x[:32])",
    ],
)
def test_a_reference_from_the_overwritten_input_fails(code, watched):
    assert outcome(code, watched) == SPOILED


@pytest.mark.parametrize("watched", [False, True], ids=["script", "cell"])
@pytest.mark.parametrize(
    "code",
    [
        "e = ref(x); run(); c = tw.check(x, e)",
        "e = ref(x); c = tw.check(run(), e)",
        "e = ref(x); opaque.go(); c = judge(x, e)",
        "e = ref(x)\nif run() is x: c = tw.check(x, e)",
        "run(); c = tw.check(x, of_layout())",
        "run(); c = tw.check(x, shadowing())",
        "run(); e = torch.stack([x.abs() for x in start]); c = tw.check(x, e)",
        "run(); e = x.clone(); e.copy_(ref(start)); c = tw.check(x, e)",
        "run(); e = scaled(start); c = tw.check(x, e)",
        "run(); c = tw.check(x, lambda: scaled(start))",
        "run(); e = ref(x); e = ref(start); c = judge(x, e)",
        "e = ref(x); run(); torch.testing.assert_close(x, e); c = tw.check(x, e)",
        "e = ref(x); run(); d = {'a': x, 'e': e}; c = tw.check(d['a'], d['e'])",
        "e = ref(x); run(); a, b = x.cpu(), e; c = tw.check(a, b)",
        "e = ref(x); run(); [c] = [tw.check(a, b) for a, b in zip([x], [e])]",
        "run(); x.neg_(); copy = x.clone(); run(); c = tw.check(x, lambda: ref(copy))",
    ],
)
def test_a_reference_from_before_the_launch_passes(code, watched):
    assert outcome(code, watched) == ""


def test_a_function_that_may_not_have_read_the_output_does_not_fail():
    assert outcome("a = either(True); e = either(False); c = tw.check(a, e)", True) == UNPLACED
    assert outcome("a = either(True); c = tw.check(a, lambda: either(False))", True) == ""


def test_a_value_of_unknown_age_is_suspect():
    early, late = (f"a, e = {name}_pair(); c = tw.check(a, e)" for name in ("early", "late"))
    assert [outcome(code, True) for code in (early, late)] == ["", UNPLACED]
    assert outcome(late, False) == outcome("run(); c = tw.check(x, ref(x))", False, "<none>") == UNPLACED
    assert outcome("run(); c = tw.check(x, lambda: ref(start))", False, "<none>") == ""
