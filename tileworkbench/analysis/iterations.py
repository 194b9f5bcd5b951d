"""What differs between the iterations of a counted loop, and whether they touch different tiles."""

from collections.abc import Hashable, Mapping, Sequence

from ..ir import Op, Value, ops
from ..ir.types import PartitionView


class Iterations:
    def __init__(self, loop: Op, definitions: Mapping[Value, Op]) -> None:
        body = loop.regions[0]
        self._definitions = definitions
        self.varying = set(body.args)
        """The values that may differ from one iteration to the next."""
        self.distinct = {body.args[0]}
        """The values that are sure to differ between any two iterations."""
        for op in body.walk():
            moving = [operand for operand in op.operands if operand in self.varying]
            if moving or not op.spec.pure:
                self.varying.update(op.results, *(region.args for region in op.regions))
            if op.spec in (ops.addi, ops.subi, ops.exti) and len(moving) == 1 and moving[0] in self.distinct:
                self.distinct.add(op.result)

    def touch_different_tiles(self, accesses: Sequence[Op]) -> bool:
        """Whether these accesses all stay in a slab of one array that belongs to their iteration alone."""
        first, *rest = map(self._slabs, accesses)
        return bool(first.intersection(*rest))

    def move_in_step(self, accesses: Sequence[Op]) -> bool:
        """Whether `touch_different_tiles` would hold if the accesses' arrays were all one."""
        first, *rest = ({axis for _, axis in self._slabs(access)} for access in accesses)
        return bool(first.intersection(*rest))

    def _slabs(self, access: Op) -> set[tuple[Hashable, Hashable]]:
        """Each axis along which the access moves with the counter: its array, axis, tile size and index."""
        view = access.get("view")
        if view is None or view in self.varying or not isinstance(view.type, PartitionView):
            return set()
        tensor = self._definitions[self._definitions[view].operands[0]]
        axes = zip(view.type.dim_map, view.type.tile_shape, access["index"])
        return {((tensor.operands, tensor.result.type), axis) for axis in axes if axis[2] in self.distinct}
