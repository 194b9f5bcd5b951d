"""Other values for a tensor, which keep what an op may rely on.

Floats keep their range, their zeros and their infinities; probabilities still sum to one, and what was sorted
stays so. Integers are never invented, since they may be indices: they are shuffled, and brought into range
when a size shrinks.
"""

from collections.abc import Mapping, Sequence

import torch


def is_measured(tensor: torch.Tensor) -> bool:
    """Whether it holds floats that may be scaled, unlike a mask, whole numbers or probabilities."""
    if not tensor.is_floating_point() or not tensor.numel():
        return False
    x = _wide(tensor)
    labels = not is_constant(x) and bool(((x == x.round()) | ~x.isfinite()).all()) and not _is_ramp(x)
    return not labels and not _is_distribution(x, tensor.dtype)


def is_constant(tensor: torch.Tensor) -> bool:
    x = _wide(tensor).flatten()
    return bool((x == x[:1]).all())


def reseeded(given: torch.Tensor, shaped: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """New values like those of `given`, in place of `shaped`, which is `given` at its new size."""
    if not shaped.numel():
        return shaped
    x, sample = _wide(shaped), _wide(given)
    if not given.is_floating_point() or not (is_measured(given) or _is_distribution(sample, given.dtype)):
        return shaped if _is_sorted(sample) or not x.ndim else _shuffled(shaped, generator)
    finite = sample[sample.isfinite()] if sample.isfinite().any() else sample.new_zeros(1)
    low, high = float(finite.min()), float(finite.max())
    draw = {"generator": generator, "device": x.device, "dtype": x.dtype}
    if low == high:  # ones and zeros hide a weight or a bias that is misapplied
        fresh = low * (0.5 + torch.rand(x.shape, **draw)) if low else torch.randn(x.shape, **draw)
    elif low < 0 < high:
        fresh = (finite.mean() + finite.std() * torch.randn(x.shape, **draw)).clamp(low, high)
    else:
        fresh = low + (high - low) * torch.rand(x.shape, **draw)
    fresh = torch.where(x.isfinite() & ((x != 0) | (low == high)), fresh, x)
    return _restored(given, fresh.sort().values if _is_sorted(sample) else fresh)


def scaled(tensor: torch.Tensor, factor: float, shift: float) -> torch.Tensor:
    """Times `factor`, and moved by `shift` times its spread. A tensor of one sign moves away from zero."""
    x = _wide(tensor)
    finite = x[x.isfinite()]
    if not len(finite):
        return tensor
    if not (finite.min() < 0 < finite.max()):
        shift = abs(shift) * (1 if finite.max() > 0 else -1)
    moved = x * factor + torch.where(x == 0, 0, shift * finite.std(correction=0))
    limit = torch.finfo(tensor.dtype).max
    return torch.where(x.isfinite(), moved.clamp(-limit, limit), x).to(tensor.dtype)


def jittered(tensor: torch.Tensor, epsilon: float, generator: torch.Generator) -> torch.Tensor:
    """With about the error of one rounding in each element."""
    x, epsilon = _wide(tensor), max(epsilon, torch.finfo(tensor.dtype).eps) / 2
    noise = torch.randn(x.shape, generator=generator, device=x.device, dtype=x.dtype)
    return (x * (1 + epsilon * noise)).to(tensor.dtype)


def resized(
    tensor: torch.Tensor, shape: Sequence[int], sizes: Mapping[int, int], *, may_repeat: bool = False
) -> torch.Tensor | None:
    """The leading part of a tensor, repeated where `shape` is larger. `sizes` maps old sizes to new ones.

    None if its indices cannot stay distinct at these sizes, unless they `may_repeat` then.
    """
    if not sizes:
        return tensor
    x = tensor
    for axis, (old, new) in enumerate(zip(tensor.shape, shape)):
        if new < old:
            x = x.narrow(axis, 0, new)
        elif new > old:
            x = torch.cat([x] * -(-new // old), axis).narrow(axis, 0, new)
    if not x.numel():
        return x
    if tensor.is_floating_point():
        if x.shape == tensor.shape:
            return x
        return _restored(tensor, _wide(x).sort().values if _is_sorted(_wide(tensor)) else _wide(x))
    is_index = tensor.dtype in (torch.int16, torch.int32, torch.int64)
    return _indices(tensor, x, sizes, may_repeat) if is_index else x


def _indices(
    given: torch.Tensor, x: torch.Tensor, sizes: Mapping[int, int], may_repeat: bool
) -> torch.Tensor | None:
    """Keeps indices and lengths inside each size that they fitted before. Negative ones stay."""
    low, high = int(given.min()), int(given.max())
    shrunk = (new + (high == old) for old, new in sizes.items() if new < old and high <= old)
    room = min(shrunk, default=None)
    if _is_sorted(given) and low == 0 and not _is_ramp(given) and (high in sizes or x.shape != given.shape):
        # Offsets into a packed array run from 0 to its size.
        end = sizes.get(high, high if room is None else min(high, room - 1))
        x = (x.sort().values.long() * end // high).to(x.dtype)
        x[..., -1] = end
        return x if x.shape[-1] > 1 and (_distinct(x) or not _distinct(given)) else None
    if given.ndim and low >= 0 and given.shape[-1] > 1 and _distinct(given):
        whole = len(given.unique()) == given.numel()
        rows = x.reshape(1, -1) if whole else x
        is_permutation = high + 1 == (given.numel() if whole else given.shape[-1])
        if is_permutation or not _distinct(rows) or room is not None and int(x.max()) >= room:
            ranks = rows.argsort(stable=True).argsort().reshape(x.shape).to(x.dtype)
            limit = min(sizes.get(high + 1, high + 1) if is_permutation else high + 1, room or x.numel())
            if int(ranks.max()) >= limit and not may_repeat:
                return None
            x = ranks % limit
    elif room is not None:
        x = torch.where(x < room, x, (x % room).clamp(min=min(max(low, 0), room - 1)))
    return x.sort().values if _is_sorted(given) else x


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    """In a type that torch can compare and sort."""
    x = tensor.real
    return x.to(torch.int64 if not x.is_floating_point() else x.dtype if x.itemsize > 2 else torch.float32)


def _rises(x: torch.Tensor) -> bool:
    return bool((x[..., 1:] >= x[..., :-1]).all())


def _is_sorted(x: torch.Tensor) -> bool:
    """Along its last axis, and too long to be so by chance."""
    long = x.ndim and x.shape[-1] > 1 and (x.numel() > 5 or not x.is_floating_point())
    return bool(long) and not is_constant(x) and _rises(x)


def _is_ramp(x: torch.Tensor) -> bool:
    """Whether it is `arange` in some shape, which people use as plain test data."""
    return x.numel() > 2 and bool((x.flatten().diff() == 1).all())


def _distinct(x: torch.Tensor) -> bool:
    """Whether no row holds a value twice."""
    return bool((x.sort().values.diff() != 0).all())


def _is_distribution(x: torch.Tensor, dtype: torch.dtype) -> bool:
    if not x.ndim or x.shape[-1] < 2 or not bool((x >= 0).all()):
        return False
    return bool(((x.sum(-1) - 1).abs() < max(4 * torch.finfo(dtype).eps, 1e-5)).all())


def _restored(given: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """`x` in the dtype of `given`, with rows that sum to one if those of `given` do."""
    if _is_distribution(_wide(given), given.dtype):
        x = torch.where(x.sum(-1, keepdim=True) > 0, x, 1)
        x = x / x.sum(-1, keepdim=True)
    return x.to(given.dtype)


def _shuffled(x: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """The same rows in another order, which keeps whatever holds within each."""
    order = torch.randperm(len(x), generator=generator, device=x.device)
    bits = x.view(getattr(torch, f"int{8 * x.element_size()}"))
    return bits[order].view(x.dtype)
