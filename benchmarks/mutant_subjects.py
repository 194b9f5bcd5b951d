"""The library's and the tutorials' kernels as functions of tensors, with references and small inputs."""

import ast
import functools
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, NamedTuple

import torch
import torch.nn.functional as F
from mutant_edits import kernels_in

import tileworkbench.tile as ct
from tileworkbench import kernels

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16


class Subject(NamedTuple):
    function: Callable
    reference: Callable
    dtype: torch.dtype
    shapes: list
    """For each input, its shape, or a function that makes it."""

    def inputs(self, device):
        torch.manual_seed(0)
        return [
            (each() if callable(each) else torch.randn(each).to(self.dtype)).to(device)
            for each in self.shapes
        ]


def library(name, dtype, *shapes, **options):
    return Subject(
        functools.partial(getattr(kernels, name), **options), getattr(kernels.reference, name), dtype, shapes
    )


@functools.cache
def kernels_of(number):
    """The last version of each kernel in a tutorial, which is the right one."""
    (path,) = NOTEBOOKS.glob(f"{number:02}_*.ipynb")
    cells = [cell["source"] for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"]
    lines = [line for cell in cells for line in "".join(cell).splitlines() if not line.startswith("%")]
    source = ast.unparse(ast.Module(list(filter(_serves_kernels, ast.parse("\n".join(lines)).body)), []))
    return kernels_in(source, {"ct": ct, "math": math, "Annotated": Annotated})


def _serves_kernels(node):
    """Whether a statement defines a kernel, a possible helper or a constant."""
    if isinstance(node, ast.FunctionDef):
        return not node.args.defaults and all(
            ast.unparse(each) == "ct.kernel" for each in node.decorator_list
        )
    if not isinstance(node, ast.Assign):
        return False
    return ast.unparse(node.targets[0]).isupper() and isinstance(node.value, ast.Constant | ast.Attribute)


def tutorial(number, name, grid, scalars, reference, dtype, *shapes):
    """A kernel that takes the inputs, then its outputs, then `scalars`."""

    def function(*inputs):
        expected = reference(*inputs)
        several = isinstance(expected, tuple)
        outputs = tuple(each.new_zeros(each.shape) for each in (expected if several else [expected]))
        ct.launch(None, grid, kernels_of(number)[name], (*inputs, *outputs, *scalars))
        return outputs if several else outputs[0]

    return Subject(function, reference, dtype, shapes)


def softmax(x):
    return x.softmax(1)


def attention(q, k, v):
    return F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]


def swiglu_gradients(d, gate, up):
    sigma = gate.sigmoid()
    return d * up * sigma * (1 + gate * (1 - sigma)), d * gate * sigma


def integers(high, *shape, low=0):
    return lambda: torch.randint(low, high, shape, dtype=torch.int32)


LONG = (2, 33001)
HEADS = (2, 2, 70, 16)

# Products take 16-bit inputs: in float32 they use TF32, which is rightly suspect even before any edit.
# fmt: off
SUBJECTS = {
    "add": library("add", F32, (3, 1001), (3, 1001)),
    "transpose": library("transpose", F32, (70, 130)),
    "swiglu": library("swiglu", BF16, (5, 1001), (5, 1001)),
    "rope": library("rope", F16, (2, 5, 18, 24), (5, 12), (5, 12)),
    "softmax": library("softmax", BF16, (40, 100)),
    "long softmax": library("softmax", F32, LONG),
    "cumsum": library("cumsum", F32, (3, 2500)),
    "cross entropy": library("cross_entropy", F32, (12, 5000), lambda: torch.arange(-1, 11) * 431),
    "RMS norm": library("rms_norm", BF16, (40, 100), (100,)),
    "long RMS norm": library("rms_norm", F32, LONG, LONG[1:]),
    "layer norm": library("layer_norm", F32, (40, 100), (100,), (100,)),
    "long layer norm": library("layer_norm", F16, LONG, LONG[1:], LONG[1:]),
    "matmul": library("matmul", BF16, (70, 90), (90, 50), tile=(32, 16, 32)),
    "persistent matmul": library("persistent_matmul", F16, (290, 40), (40, 40), tile=(16, 32, 16)),
    "batched matmul": library("batched_matmul", F16, (3, 40, 40), (3, 40, 24), tile=(32, 16, 16)),
    "causal attention": library("causal_attention", BF16, (2, 4, 70, 16), HEADS, HEADS, tile=32),
    "decode attention": library("decode_attention", F16, (2, 6, 16), HEADS, HEADS, tile=16),
    "1: add": tutorial(1, "add", (4,), [256], torch.add, F32, 1000, 1000),
    "1: softmax": tutorial(1, "softmax", (8,), [128], softmax, F32, (8, 100)),
    "2: axpy": tutorial(2, "axpy", (8,), [3.0], lambda x, y: 3 * x + y, F32, 1024, 1024),
    "3: scale": tutorial(3, "scale", (4,), [2.0, 256], lambda x: 2 * x, F32, 1000),
    "4: softmax": tutorial(4, "softmax", (8,), [128], softmax, BF16, (8, 100)),
    "4: layer norm": tutorial(4, "layer_norm", (8,), [128], lambda x, w, b: F.layer_norm(x, w.shape, w, b),
                              BF16, (8, 100), 100, 100),
    "5: naive": tutorial(5, "naive", (2, 2), [], torch.matmul, BF16, (128, 24), (24, 128)),
    "5: matmul": tutorial(5, "matmul", (3, 2), [32, 32, 16], torch.matmul, BF16, (70, 90), (90, 50)),
    "6: attention": tutorial(6, "attention", (3, 2), [math.log2(math.e) / 4, 16, 32, 16], attention,
                             BF16, *[(2, 70, 16)] * 3),
    "7: row max": tutorial(7, "row_max", (4,), [], lambda x: x.amax(1), F32, lambda: -torch.rand(32, 20)),
    "7: column sums": tutorial(7, "column_sums", (4,), [], lambda x: x.sum(0).int(),
                               F32, integers(10, 64, 64)),
    "7: softmax": tutorial(7, "softmax", (4,), [], softmax, F16, (32, 64)),
    "8: forward": tutorial(8, "forward_kernel", (3,), [], lambda g, up: F.silu(g) * up, F32, 3000, 3000),
    "8: backward": tutorial(8, "backward_kernel", (3,), [], swiglu_gradients, F32, 3000, 3000, 3000),
    "9: softmax": tutorial(9, "softmax", (8,), [128], softmax, F16, (8, 100)),
    "10: table": tutorial(10, "table", (3, 4), [], lambda x, y: x[:, None] + y, F32, 40, 50),
    "10: transpose": tutorial(10, "transpose", (4, 4), [], lambda x: x.T.clone(), F32, (60, 60)),
    "10: smooth": tutorial(10, "smooth", (4,), [], lambda x: (x[:-2] + x[1:-1] + x[2:]) / 3, F32, 250),
    "10: running sum": tutorial(10, "running_sum", (6,), [], lambda x: x.cumsum(1), F32, (6, 200)),
    "10: histogram": tutorial(10, "histogram", (8,), [], lambda x: torch.bincount(x).int(),
                              F32, integers(10, 1000)),
    "10: log sum exp": tutorial(10, "log_sum_exp", (24,), [], lambda x: x.logsumexp(1), F32, (24, 200)),
}
# fmt: on
