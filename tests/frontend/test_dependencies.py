"""A kernel is compiled again when something that it read changes, and only then."""

import os
import types

import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct

WORLD = """
import array, collections, contextlib, dataclasses, functools, os, types

SCALE, UNREAD, SIZES, TABLE, NUMPY = 2, 0, [2], {"scale": 2}, {"scale": np.float32(2)}
table, tensor, queue = np.array([2]), torch.tensor([2]), collections.deque([2])
buffer, members, empty = array.array("i", [2]), {2}, []
space, chained = types.SimpleNamespace(scale=2, unread=0), collections.ChainMap({}, {"scale": 2})
model = torch.nn.ModuleDict({"layer": torch.nn.Linear(2, 1)})["layer"]

def helper(value=0, *, named=0):
    return SCALE + value + named

def edited(value=0, *, named=0):
    return 5

def scale_of(thing):
    return thing.scale

def imports():
    import example_settings
    return example_settings.SCALE

@functools.singledispatch
def wrapped(value):
    return SCALE

@contextlib.contextmanager
def scope(value=2):
    yield value

def entered():
    with scope() as value:
        return value

class Base:
    scale = 2
    def method(self):
        return SCALE
    def __getitem__(self, key):
        return SCALE

class Child(Base):
    def method(self):
        return super().method()
    @property
    def computed(self):
        return SCALE
    @staticmethod
    def static():
        return SCALE
    @classmethod
    def of_class(cls):
        return cls.scale

class Built:
    def __init__(self):
        self.value = SCALE

@dataclasses.dataclass(slots=True)
class Slots:
    scale: int = 2

@dataclasses.dataclass
class Fields:
    first: int = 2

@dataclasses.dataclass(frozen=True)
class Record:
    def __neg__(self):
        return 2
    def method(self):
        return SCALE

def cell(scale):
    def rebind(value):
        nonlocal scale
        scale = value
    def closed():
        return scale
    return closed, rebind

closed, rebind = cell(2)
child, slots, fields, record = Child(), Slots(), Fields(), Record()
functions, partial, bound = {"f": helper}, functools.partial(helper), child.method
"""


@pytest.fixture
def world(define, monkeypatch):
    """Gives the namespace of a kernel `k` that stores an expression."""
    settings = types.ModuleType("example_settings")
    settings.SCALE = 2
    monkeypatch.setitem(os.sys.modules, settings.__name__, settings)
    monkeypatch.setenv("EXAMPLE_SCALE", "2")

    def make(read):
        source = f"{WORLD}\n@ct.kernel\ndef k(out):\n    local = record\n    ct.scatter(out, 0, {read})\n"
        return define(source, settings=settings, np=np, torch=torch, __name__=settings.__name__)

    return make


def stored(names):
    out = np.zeros(1, np.float32)
    ct.launch(None, (1,), names["k"], (out,))
    return out[0]


IN_THE_LANGUAGE = [
    ("helper()", "SCALE = 5"),
    ("helper()", "helper = edited"),
    ("helper()", "helper.__code__ = edited.__code__"),
    ("helper()", "helper.__defaults__ = (3,)"),
    ("helper()", "helper.__kwdefaults__ = {'named': 3}"),
    ("helper()", "helper.__kwdefaults__['named'] = 3"),
    ("entered()", "scope.__wrapped__.__defaults__ = (5,)"),
    ("settings.SCALE", "settings.SCALE = 5"),
    ("Child.scale", "Base.scale = 5"),
    ("Child.scale", "Child.scale = 5"),
    ("TABLE['scale']", "TABLE['scale'] = 5"),
    ("NUMPY['scale']", "NUMPY['scale'] += 1; NUMPY['scale'] += 2"),
    ("-record", "Record.__neg__ = edited"),
    ("closed()", "rebind(5)"),
    ("abs(-2)", "abs = edited"),
]
IN_PYTHON = [
    ("helper()", "SCALE = 5"),
    ("helper()", "helper.__code__ = edited.__code__"),
    ("closed()", "rebind(5)"),
    ("wrapped(0)", "SCALE = 5"),
    ("imports()", "settings.SCALE = 5"),
    ("settings.SCALE", "settings.SCALE = 5"),
    ("functions['f']()", "SCALE = 5"),
    ("partial()", "SCALE = 5"),
    ("bound()", "SCALE = 5"),
    ("child.scale", "Base.scale = 5"),
    ("child.scale", "child.scale = 5"),
    ("Child.scale", "Base.scale = 5"),
    ("scale_of(Child)", "Base.scale = 5"),
    ("Child.of_class()", "Base.scale = 5"),
    ("Child.static()", "SCALE = 5"),
    ("child.method()", "SCALE = 5"),
    ("child.computed", "SCALE = 5"),
    ("child[0]", "SCALE = 5"),
    ("Built().value", "SCALE = 5"),
    ("local.method()", "SCALE = 5"),
    ("slots.scale", "slots.scale = 5"),
    ("dataclasses.astuple(fields)[0]", "fields.first = 5"),
    ("space.scale", "space.scale = 5"),
    ("getattr(space, 'later', 2)", "space.later = 5"),
    ("max(vars(space).values())", "space.unread = 5"),
    ("chained['scale']", "chained['scale'] = 5"),
    ("SIZES[0]", "SIZES[0] = 5"),
    ("sum(empty, 2)", "empty.append(3)"),
    ("max(members)", "members.add(5)"),
    ("queue[0]", "queue[0] = 5"),
    ("buffer[0]", "buffer[0] = 5"),
    ("int(table[0])", "table[0] = 5"),
    ("int(tensor[0])", "tensor[0] = 5"),
    ("int(tensor[0])", "tensor.numpy()[0] = 5"),
    ("tensor.shape[0] + 1", "tensor.resize_(4)"),
    ("model.weight.shape[1]", "model.weight = torch.nn.Parameter(torch.ones(1, 5))"),
    ("int(os.environ['EXAMPLE_SCALE'])", "os.environ['EXAMPLE_SCALE'] = '5'"),
    ("int(os.getenv('EXAMPLE_SCALE'))", "os.environ['EXAMPLE_SCALE'] = '5'"),
]


@pytest.mark.parametrize(
    ("read", "change"),
    [*IN_THE_LANGUAGE, *((f"ct.static_eval({read})", change) for read, change in IN_PYTHON)],
)
def test_changing_what_a_kernel_read_recompiles_it(read, change, world):
    names = world(read)
    assert stored(names) == 2
    assert tw.compile(names["k"], (np.zeros(1, np.float32),)).dependencies.unchanged()
    exec(change, names)
    assert stored(names) == 5


@pytest.mark.parametrize(
    ("read", "change"),
    [
        ("helper()", "UNREAD = 1; SCALE = int('2')"),
        ("space.scale", "space.unread = 1"),
        ("child.scale", "child.steps = 1"),
        ("tensor.shape[0]", "tensor[0] = 5"),
        ("model.weight.shape[1]", "model.weight.data += 1; model.bias.data += 1; model.eval()"),
    ],
)
def test_changing_anything_else_does_not(read, change, world):
    names = world(f"ct.static_eval({read})")
    dependencies = tw.compile(names["k"], (np.zeros(1, np.float32),)).dependencies
    exec(change, names)
    assert dependencies.unchanged()
