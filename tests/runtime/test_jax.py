"""Kernels run inside JAX programs, on whichever device JAX uses, and never change a JAX array."""

import os
import subprocess
import sys

import numpy as np
import pytest

import tileworkbench.tile as ct

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # torch's tests share the GPU
jax = pytest.importorskip("jax", reason="needs JAX, an optional extra")
import jax.numpy as jnp  # noqa: E402

from tileworkbench.tile.jax import InputOutput, OutputPlaceholder, cutile_call  # noqa: E402

FOUR = OutputPlaceholder((4,), jnp.float32)


@ct.kernel
def axpy(x, y, a, TILE: ct.Constant[int]):
    i = ct.bid(0)
    ct.store(y, (i,), a * ct.load(x, (i,), (TILE,)) + ct.load(y, (i,), (TILE,)))


@ct.kernel
def sum_and_first(arrays, outs):
    total = ct.zeros((4,), ct.float32)
    for i in range(len(arrays)):
        total += ct.load(arrays[i], (0,), (4,)).astype(ct.float32)
    ct.store(outs[0], (0,), total)
    ct.store(outs[1], (0,), ct.load(arrays[0], (0,), (4,)))


def added(x, y, a=2.0):
    return cutile_call((ct.cdiv(x.size, 4),), axpy, (x, InputOutput(y), a, 4))


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit])
def test_an_update_leaves_the_original_alone(wrap):
    x, y = jnp.arange(6.0), jnp.ones(6)
    assert [wrap(added)(x, y).tolist() for _ in range(2)] == [[1, 3, 5, 7, 9, 11]] * 2
    assert y.tolist() == [1] * 6


def test_one_array_as_input_and_as_update():
    @ct.kernel
    def clear_then_copy(x, y):
        ct.store(y, (0,), ct.zeros((4,), ct.float32))
        ct.store(y, (1,), ct.load(x, (0,), (4,)))

    program = jax.jit(lambda x: cutile_call((1,), clear_then_copy, (y := x + 1, InputOutput(y))))
    assert program(jnp.zeros(8)).tolist() == [0] * 4 + [1] * 4


def test_lists_tuples_and_narrow_floats():
    x = jnp.arange(4, dtype=jnp.bfloat16)
    total, first = cutile_call((1,), sum_and_first, ([x, x + 1], (FOUR, OutputPlaceholder((4,), x.dtype))))
    assert total.tolist() == [1, 3, 5, 7] and first.dtype == x.dtype and first.tolist() == [0, 1, 2, 3]


def test_vmap_and_a_custom_gradient():
    double = jax.custom_vjp(lambda x: added(x, jnp.zeros_like(x)))
    double.defvjp(lambda x: (double(x), None), lambda _, gradient: (double(gradient),))
    gradients = jax.jit(jax.vmap(jax.grad(lambda x: (double(x) ** 2).sum())))(jnp.arange(8.0).reshape(2, 4))
    assert gradients.ravel().tolist() == list(range(0, 64, 8))


def test_writing_to_a_jax_array_is_refused_by_both_routes():
    x = jnp.ones(4)
    with pytest.raises(ValueError, match="writes to 'y'.*InputOutput"):
        cutile_call((1,), axpy, (x, x, 2.0, 4))
    with pytest.raises(ValueError, match="'y' of axpy is a JAX array.*cutile_call"):
        ct.launch(None, (1,), axpy, (x, x, 2.0, 4))
    assert x.tolist() == [1] * 4


def test_a_plain_launch_may_read_a_jax_array():
    import torch

    out = torch.zeros(4, device="cuda" if jax.default_backend() == "gpu" else "cpu")
    ct.launch(None, (1,), axpy, (jnp.arange(4.0) + 1, out, 2.0, 4))
    assert out.tolist() == [2, 4, 6, 8]


def test_only_the_constant_of_a_tuple_compiles_anew():
    @ct.kernel
    def fill(out, terms: tuple[ct.Constant[int], int]):
        ct.store(out, (0,), ct.full((4,), terms[0] + terms[1], ct.float32))

    sums = [cutile_call((1,), fill, (FOUR, terms))[0].item() for terms in ((1, 2), (1, 5), (3, 5))]
    assert sums == [3, 6, 8] and len(fill._compilations) == 2


def test_a_traced_constant_is_named():
    with pytest.raises(TypeError, match="'TILE' of axpy is annotated ct.Constant.*not a JAX array"):
        jax.jit(lambda x, tile: cutile_call((1,), axpy, (x, FOUR, 2.0, tile)))(jnp.ones(4), 4)


def test_a_fault_on_the_interpreter_reaches_the_caller_with_its_line():
    @ct.kernel
    def stray(out):
        ct.scatter(out, 9, 1.0, check_bounds=False)

    x = jax.device_put(np.zeros(4, "f4"), jax.devices("cpu")[0])
    with pytest.raises(Exception, match=r"(?s)test_jax.py.*line"):
        cutile_call((1,), stray, (InputOutput(x),)).block_until_ready()


def test_an_exported_program_runs_without_the_kernels_source(tmp_path):
    checks = [jax.export.DisabledSafetyCheck.custom_call("cutile_launch")]
    exported = jax.export.export(jax.jit(added), disabled_checks=checks)(jnp.ones(4), jnp.ones(4))
    script = (
        "import jax, tileworkbench.tile.jax; x = jax.numpy.arange(4.0)\n"
        f"print(jax.export.deserialize({bytes(exported.serialize())!r}).call(x, x).tolist())"
    )
    output = subprocess.run([sys.executable, "-"], input=script, text=True, stdout=subprocess.PIPE).stdout
    assert output == "[0.0, 3.0, 6.0, 9.0]\n"
