"""Which variants are tried, the likeliest to fail first."""

from collections.abc import Iterator, Sequence

from tileworkbench.checking.variation.dimensions import Dimension, larger, ragged, whole
from tileworkbench.checking.variation.layouts import LAYOUTS, TRANSPOSED
from tileworkbench.checking.variation.variants import Maker, Scaling, Variant

MOST_SCALED_ALONE = 3
MOST_GROWN_BYTES = 1 << 29


def everything(maker: Maker, dimensions: Sequence[Dimension], seed: int) -> Iterator[Variant]:
    yield from seeds(seed)
    yield from smaller_sizes(dimensions)
    yield from larger_sizes(maker, dimensions, seed)
    yield from magnitudes(maker)
    yield from mostly_padding(maker, dimensions)
    yield from layouts(maker)
    yield from mixed_layouts(maker)
    yield Variant("block order", "reversed", reverse_blocks=True)


def probe(dimension: Dimension) -> Variant:
    """A change of one dimension that a reference cannot take for broadcasting."""
    return Variant(
        "ragged", sizes={dimension: ragged(dimension.size) if dimension.size > 3 else dimension.size + 1}
    )


def smaller_sizes(dimensions: Sequence[Dimension]) -> Iterator[Variant]:
    large = [dimension for dimension in dimensions if dimension.size > 3]
    for dimension in large:
        yield Variant("ragged", sizes={dimension: ragged(dimension.size)})
    if len(large) > 1:
        yield Variant("ragged", sizes={dimension: ragged(dimension.size) for dimension in large})
    for dimension in dimensions:
        yield Variant("size one", sizes={dimension: 1})


def larger_sizes(maker: Maker, dimensions: Sequence[Dimension], seed: int) -> Iterator[Variant]:
    if sum(tensor.nbytes for tensor in maker.inputs.tensors.values()) <= MOST_GROWN_BYTES:
        for dimension in dimensions:
            if dimension.size > 3:
                yield Variant("larger", sizes={dimension: larger(dimension.size)}, seed=seed)
            if dimension.size > 3 and whole(dimension.size) != dimension.size:
                yield Variant("whole tiles", sizes={dimension: whole(dimension.size)}, seed=seed)


def mostly_padding(maker: Maker, dimensions: Sequence[Dimension]) -> Iterator[Variant]:
    """Just past a power of two, and far from zero, padding that joins a result shows even in 16 bits."""
    for leaf in maker.measured()[:1]:
        for dimension in dimensions:
            if dimension.size > 5:
                size = (1 << (dimension.size - 2).bit_length() - 1) + 1
                text = f"{maker.inputs.names[leaf]} moved by 3 times its spread"
                yield Variant("ragged", text, sizes={dimension: size}, scaling=Scaling((leaf,), shift=-3))


def layouts(maker: Maker) -> Iterator[Variant]:
    for layout in LAYOUTS:
        if any(layout.changes(tensor.shape) for tensor in maker.inputs.tensors.values()):
            yield Variant(layout.kind, layout.description, layout=layout)


def mixed_layouts(maker: Maker) -> Iterator[Variant]:
    """An op that walks memory in order is right for as long as all its inputs are laid out alike."""
    leaves = [leaf for leaf, tensor in maker.inputs.tensors.items() if TRANSPOSED.changes(tensor.shape)]
    if len(leaves) > 1:
        text = f"only {maker.inputs.names[leaves[-1]]} {TRANSPOSED.description}"
        yield Variant(TRANSPOSED.kind, text, layout=TRANSPOSED, laid_out=leaves[-1])


def seeds(seed: int) -> Iterator[Variant]:
    for each in seed, seed + 1:
        yield Variant("seed", f"seed {each}", seed=each)


def magnitudes(maker: Maker) -> Iterator[Variant]:
    """Large values overflow, small ones meet an epsilon, and a shift defeats a one-pass variance."""
    leaves, names = maker.measured(), maker.inputs.names
    for leaf in leaves[:MOST_SCALED_ALONE]:
        yield Variant("magnitude", f"{names[leaf]} × 100", scaling=Scaling((leaf,), 100))
    for leaf in leaves[:1]:
        yield Variant("magnitude", f"{names[leaf]} × 0.001", scaling=Scaling((leaf,), 0.001))
        for shift in -10, 300:
            text = f"{names[leaf]} moved by {abs(shift)} times its spread"
            yield Variant("magnitude", text, scaling=Scaling((leaf,), shift=shift))
