"""Turns a notebook's calls of `tw.verify` into the tests of its package."""

import ast
import inspect
import io
import re
import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.checking.verifying import Verification
from tileworkbench.frontend.python.source import definition
from tileworkbench.runtime import sandbox
from tileworkbench.runtime.arguments import map_leaves
from tileworkbench.speed.fingerprint import global_names

from .session import ExportError
from .slicing import Slice, is_literal

MOST_SAVED = 1 << 16
"""Of a float tensor with more elements, the tests keep a sample of this many."""

_TESTS = """\
def {name}_case(package):
{body}


def test_{name}_is_right(load, inputs):
    function, reference = {name}_case(load(from_source=True))
    assert tw.verify(function, reference, inputs({name!r}){options})


def test_{name}_gives_the_same_from_its_cubins(load, inputs, outcome):
    shipped = outcome({name}_case(load(from_source=False))[0], inputs({name!r}))
    compiled = outcome({name}_case(load(from_source=True))[0], inputs({name!r}))
    assert tw.check(shipped, compiled)"""

_UNVERIFIED = """\
def test_{name}_is_right(load):
    assert callable(load(from_source=True).{name})
    pytest.skip("the notebook never calls tw.verify on {name}")"""


@dataclass
class TestFile:
    """`exported` are the names that the package has. `helpers` takes in the rest that the tests need."""

    exported: Collection[str]
    helpers: Slice
    tests: list[str] = field(default_factory=list)
    inputs: dict[str, Any] = field(default_factory=dict)

    def add(self, verification: Verification) -> None:
        """Raises ExportError if its functions or its inputs cannot be written down."""
        saved, reads = _saved(verification.inputs), set[str]()
        function = self._code(verification.function, reads)
        subject = min(reads.intersection(self.exported), default="op")
        reference = self._code(verification.reference, reads)
        options = "".join(
            f", {key}={self._code(value, reads)}" for key, value in verification.options.items()
        )
        self.helpers.add(sorted(reads.difference(self.exported)))
        repeats = sum(bool(re.fullmatch(rf"{subject}(_\d+)?", name)) for name in self.inputs)
        name = f"{subject}_{repeats + 1}" if repeats else subject
        lines = [f"{each} = package.{each}" for each in sorted(reads.intersection(self.exported))]
        body = textwrap.indent("\n".join([*lines, f"return ({function}), ({reference})"]), "    ")
        self.tests.append(_TESTS.format(name=name, body=body, options=options))
        self.inputs[name] = saved

    def add_unverified(self, name: str) -> None:
        self.tests.append(_UNVERIFIED.format(name=name))

    def _code(self, value: Any, reads: set[str]) -> str:
        """An expression for `value`. The globals that it needs join `reads`."""
        if is_literal(value) or (type(value) in (list, set) and all(map(is_literal, value))):
            return repr(value)
        names = [name for name, known in self.helpers.namespace.items() if known is value and name[0] != "_"]
        if names:
            reads.add(name := max(names, key=self.exported.__contains__))
            return name
        if inspect.isfunction(value) and value.__name__ == "<lambda>" and not value.__closure__:
            reads.update(global_names(value.__code__))
            return ast.unparse(definition(value))
        if callable(value) and (name := torch.overrides.resolve_name(value) or ""):
            return name
        raise ExportError(f"{value!r} has no name in the notebook")

    def files(self, package: str, source: str) -> dict[str, bytes]:
        imports = sorted(
            {"import pytest", "import torch", *self.helpers.imports}, key=lambda text: text.split()[1]
        )
        ours = "import tileworkbench as tw\nimport tileworkbench.tile as ct"
        heading = "\n\n".join([f'"""The calls of tw.verify in {source}."""', "\n".join(imports), ours])
        text = "\n\n\n".join([heading, *self.helpers.body, *self.tests]) + "\n"
        torch.save(self.inputs, saved := io.BytesIO())
        return {f"tests/test_{package}.py": text.encode(), "tests/inputs.pt": saved.getvalue()}


def _saved(inputs: Sequence[Any]) -> Any:
    """What the `inputs` fixture rebuilds them from."""
    seeds = iter(range(1 << 30))

    def recipe(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return type(value)(map(recipe, value))
        if is_literal(value) or isinstance(value, float | torch.dtype):
            return value
        if not runtime.is_array(value):
            raise ExportError(f"an input is a {type(value).__name__}, which the tests cannot store")
        tensor = runtime.as_tensor(value)
        offset = tensor.data_ptr() % 16 // tensor.itemsize  # only the alignment matters
        reach = tensor.detach().as_strided((len(runtime.span(tensor)) // tensor.itemsize,), (1,)).cpu()
        values = torch.cat([reach.new_zeros(offset), reach])
        length = len(values)
        if tensor.is_floating_point() and length > MOST_SAVED:
            chosen = torch.randint(tensor.numel(), (MOST_SAVED,), generator=torch.Generator().manual_seed(0))
            values = tensor.detach().flatten().cpu()[chosen]
        layout = {
            "shape": tuple(tensor.shape),
            "strides": tensor.stride(),
            "offset": offset,
            "length": length,
        }
        wants_gradient = getattr(value, "requires_grad", False)
        return {"values": values, "seed": next(seeds), "requires_grad": wants_gradient, **layout}

    return recipe(tuple(inputs))


def rehearse(verification: Verification) -> None:
    """Makes the launches of the inputs as given, in both directions, since `tw.verify` hides its own."""
    flags = iter(
        [getattr(array, "requires_grad", False) for _, array in runtime.arrays_in(verification.inputs)]
    )

    def tracked(value: Any) -> Any:
        return value.detach().requires_grad_() if runtime.is_array(value) and next(flags) else value

    result = verification.function(*map_leaves(sandbox.copy(verification.inputs), tracked))
    if outputs := [each for _, each in runtime.arrays_in(result) if getattr(each, "requires_grad", False)]:
        torch.autograd.backward(outputs, [torch.ones_like(output) for output in outputs])
