"""`tw.torch_op`: host functions as an operator that autograd, `torch.compile` and CUDA graphs understand."""

import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._library.autograd import make_autograd_impl
from torch.autograd import forward_ad

from .dry_run import dry_run, substitute

_SCHEMA_TYPES: dict[Any, str] = {
    torch.Tensor: "Tensor",
    torch.Tensor | None: "Tensor?",
    int: "SymInt",
    int | None: "SymInt?",
    float: "float",
    float | None: "float?",
    bool: "bool",
    str: "str",
    torch.dtype: "ScalarType",
    list[int]: "SymInt[]",
}


def torch_op(
    name: str,
    forward: Callable[..., Any],
    backward: Callable[..., Any] | None = None,
    *,
    outputs: Sequence[str] = ("out",),
    mutates: Sequence[str] = (),
    fake: Callable[..., Any] | None = None,
) -> Any:
    """Registers `forward` as the torch custom op `name`, such as "mylib::softmax", and returns the op.

    A parameter of `forward` is a tensor unless its annotation or its default says otherwise. `outputs` names
    the tensors that it returns, and `mutates` the inputs that it writes.

    The parameters of `backward` take the inputs and the outputs of the same names, which are saved for it.
    Its other parameters take the gradients of the outputs, in order. It returns the gradients of the tensor
    inputs, in order, with None for those that have none; last inputs that need none may be left out. Other
    derivatives raise an error. Both functions run with autocast off.

    torch learns the shapes of the results by running the functions with their launches left out. If `forward`
    reads the values in a tensor, give `fake`: a function of the same inputs that returns empty results.

    >>> @ct.kernel
    ... def multiply(x, y, out):
    ...     ct.store(out, (0,), ct.load(x, (0,), (4,)) * ct.load(y, (0,), (4,)))
    >>> def product(x, y):
    ...     out = torch.empty_like(x)
    ...     ct.launch(None, (1,), multiply, (x, y, out))
    ...     return out
    >>> square = tw.torch_op("demo::square", lambda x: product(x, x), lambda grad, x: product(2 * grad, x))
    >>> x = torch.arange(4.0, device=tw.device(), requires_grad=True)
    >>> square(x).sum().backward()
    >>> x.grad.tolist()
    [0.0, 2.0, 4.0, 6.0]
    """
    parts = name.split("::")
    if len(parts) != 2 or not all(part.isidentifier() for part in parts):
        raise ValueError(f'An op is named like "mylib::softmax", not {name!r}.')
    outputs, mutates = ((each,) if isinstance(each, str) else tuple(each) for each in (outputs, mutates))
    parameters, types = inspect.signature(forward).parameters, _types(forward)
    for each in mutates:
        if not types.get(each, "").startswith("Tensor"):
            raise ValueError(f"mutates has {each!r}, which is not a tensor that {name} takes.")
    if mutates and backward:
        raise ValueError("torch cannot differentiate an op that writes its inputs: return a new tensor.")

    def run(*inputs: Any) -> Any:
        result = forward(**dict(zip(parameters, inputs)))  # torch leaves out those that have their defaults
        count = 0 if result is None else len(result) if isinstance(result, tuple | list) else 1
        if count != len(outputs):
            raise TypeError(f"{name} returned {count} results, but has outputs={outputs}: name each there.")
        return result if not isinstance(result, tuple | list) else result[0] if count == 1 else tuple(result)

    declared = [
        (kind.replace("Tensor", f"Tensor(a{i}!)") if each in mutates else kind)
        + f" {each}{_default(parameters[each])}"
        for i, (each, kind) in enumerate(types.items())
    ]
    op = _define(name, f"({', '.join(declared)}) -> ({', '.join(['Tensor'] * len(outputs))})", run, mutates)
    op.host_functions = forward, backward
    if fake:
        op.register_fake(fake)
    if backward:
        _register_backward(op, name, backward, types, outputs)
    return op


def _types(function: Callable[..., Any]) -> dict[str, str]:
    """The type of each parameter, as torch's schemas spell it."""
    annotations, types = typing.get_type_hints(inspect.unwrap(function)), {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name in annotations:
            kind = annotations[name]
        elif parameter.default is None:
            kind = torch.Tensor | None
        else:
            kind = torch.Tensor if parameter.default is parameter.empty else type(parameter.default)
        spelled = next((text for known, text in _SCHEMA_TYPES.items() if known == kind), None)
        if spelled is None or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TypeError(
                f"A torch op cannot take the parameter '{parameter}': use a tensor, a number, a bool, a "
                "string, a dtype or a list[int]."
            )
        types[name] = spelled
    return types


def _default(parameter: inspect.Parameter) -> str:
    value = parameter.default
    if value is parameter.empty:
        return ""
    return "=" + (str(value).removeprefix("torch.") if isinstance(value, torch.dtype) else repr(value))


def _define(name: str, schema: str, run: Callable[..., Any], mutates: Sequence[str] = ()) -> Any:
    def compute(*inputs: Any) -> Any:
        with torch._C._DisableAutocast():  # as it is in a compiled graph, and in a backward pass
            return run(*inputs)

    def shapes(*inputs: Any) -> Any:
        with dry_run():
            return compute(*inputs)

    op = torch.library.custom_op(name, compute, mutates_args=mutates, schema=schema)
    op.register_fake(shapes)
    differentiable = make_autograd_impl(op._opoverload, op)

    def under_autograd(keys: Any, *inputs: Any) -> Any:
        _refuse_unknown_derivatives(name, inputs, mutates)
        return differentiable(keys, *inputs)

    for key in ("AutogradCPU", "AutogradCUDA"):
        op._lib.impl(op._name, under_autograd, key, with_keyset=True)
    return op


def _refuse_unknown_derivatives(name: str, inputs: Sequence[Any], mutates: Sequence[str]) -> None:
    """Left to itself, torch takes a custom op's tangents to be zeros, and overlooks what it writes."""
    tensors = [each for each in inputs if isinstance(each, torch.Tensor)]
    if any(forward_ad.unpack_dual(each).tangent is not None for each in tensors):
        raise NotImplementedError(
            f"{name} has no forward-mode derivative, which jvp and jacfwd need: use torch.autograd.grad."
        )
    if torch.is_grad_enabled() and any(each.requires_grad for each in tensors):
        if mutates:
            raise NotImplementedError(
                f"{name} writes {mutates[0]}, so it has no gradient, but an input requires one: "
                "detach that, or call it under torch.no_grad()."
            )
        if torch._C._are_functorch_transforms_active():
            raise NotImplementedError(
                f"torch.func cannot differentiate {name}: use torch.autograd.grad or .backward()."
            )


def _register_backward(
    op: Any, name: str, backward: Callable[..., Any], types: dict[str, str], outputs: Sequence[str]
) -> None:
    """The backward function becomes an op too, so that `torch.compile` can put it in a graph."""
    known = types | dict.fromkeys(outputs, "Tensor")
    if len(known) < len(types) + len(outputs):
        raise ValueError(f"The outputs {outputs} of {name} need names that differ from those of its inputs.")
    parameters = inspect.signature(backward).parameters
    saved = [each for each in parameters if each in known]
    grads = [each for each, p in parameters.items() if each not in known and p.default is p.empty]
    if not 1 <= len(grads) <= len(outputs):
        raise TypeError(
            f"The backward function of {name} takes a gradient for each of {', '.join(outputs)} at most, and "
            f"for one at least, and then any of {', '.join(known)}; it takes {', '.join(parameters)}."
        )
    tensors = [each for each, kind in types.items() if kind.startswith("Tensor")]
    saved_tensors = [each for each in saved if known[each].startswith("Tensor")]

    def run(*values: Any) -> list[torch.Tensor]:
        result = backward(
            **dict(zip(grads + saved, (*map(_aligned, values[: len(grads)]), *values[len(grads) :])))
        )
        results = list(result) if isinstance(result, tuple | list) else [result]
        if len(results) > len(tensors):
            raise TypeError(
                f"The backward function of {name} returned {len(results)} gradients: return one for each "
                f"tensor input ({', '.join(tensors)})."
            )
        return _returnable(results, values)

    declared = [f"{known.get(each, 'Tensor')} {each}" for each in grads + saved]
    backward_op = _define(f"{name}_backward", f"({', '.join(declared)}) -> Tensor[]", run)

    def save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        results = output if isinstance(output, tuple) else (output,)
        values = dict(zip(known, (*inputs, *results)))
        ctx.mark_non_differentiable(*results[len(grads) :])
        ctx.save_for_backward(*(values[each] for each in saved_tensors))
        ctx.others = {each: values[each] for each in saved if each not in saved_tensors}

    def differentiate(ctx: Any, *incoming: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():  # a later refusal would miss what depends on a saved output
            raise NotImplementedError(f"{name} has no second derivative, which create_graph=True asks for.")
        values = ctx.others | dict(zip(saved_tensors, ctx.saved_tensors))
        # The gradient of a sum is a broadcast scalar. Kernels should not each need a version for that.
        dense = [grad.contiguous() for grad in incoming[: len(grads)]]
        results = dict(zip(tensors, backward_op(*dense, *(values[each] for each in saved))))
        found = {each: grad for each, grad in results.items() if grad.dtype != torch.bool}
        for each, is_needed in zip(types, ctx.needs_input_grad):
            if is_needed and each not in results:
                raise TypeError(
                    f"{each} requires a gradient, but the backward function of {name} returned only "
                    f"{len(results)}: return one for each of {', '.join(tensors)}, or None where it is zero."
                )
        return tuple(found.get(each) for each in types)[: len(ctx.needs_input_grad)]

    op.register_autograd(differentiate, setup_context=save)


def _aligned(grad: torch.Tensor) -> torch.Tensor:
    """The gradient of a `torch.cat` is a slice, for which an exported package may have no cubin."""
    return grad if substitute() or grad.data_ptr() % 16 == 0 else grad.clone()


def _returnable(grads: Sequence[torch.Tensor | None], inputs: Sequence[Any]) -> list[torch.Tensor]:
    """An op returns only tensors of their own. So None becomes an empty bool, and a shared one is copied."""
    taken = {each.untyped_storage()._cdata for each in inputs if isinstance(each, torch.Tensor)}
    results = []
    for grad in grads:
        grad = inputs[0].new_empty(0, dtype=torch.bool) if grad is None else grad
        results.append(grad.clone() if grad.untyped_storage()._cdata in taken else grad)
        taken.add(grad.untyped_storage()._cdata)
    return results
