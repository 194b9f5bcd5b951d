"""Types to and from the entries of the type section."""

from dataclasses import dataclass
from typing import Any

from ..ir import Loc, Version, types
from .cursor import Cursor, shorten
from .target import Target
from .wire import DYNAMIC, Table, TypeTag, put_ints, put_varint, varints

_SCALAR_BY_TAG = {scalar.tag: scalar for scalar in types.SCALARS.values()}
_MAX_RANK = 64


@dataclass(frozen=True)
class Signature:
    """The type of a function. A kernel returns nothing."""

    params: tuple[types.Type, ...]

    def __str__(self) -> str:
        return f"function of {len(self.params)} parameters"


class TypeWriter:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.table = Table()
        self._indices: dict[Any, int] = {}

    def index(self, type: Any, loc: Loc | None = None) -> int:
        """The type's place in the table. `loc` is blamed if the target lacks the type."""
        index = self._indices.get(type)
        if index is None:
            index = self._indices[type] = self.table[bytes(self._encode(type, loc))]
        return index

    def _encode(self, type: Any, loc: Loc | None) -> bytes | bytearray:
        pointer_flags = (0,) if self.target.version >= Version.V13_4 else ()
        match type:
            case types.Scalar():
                self.target.check_element(type, loc)
                return varints(type.tag)
            case types.TokenType():
                return varints(TypeTag.TOKEN)
            case types.Pointer():
                return varints(TypeTag.POINTER, *pointer_flags, self.index(type.pointee, loc))
            case types.TileType():
                out = bytearray(varints(TypeTag.TILE, self.index(type.element, loc)))
                put_ints(out, "q", type.shape)
                return out
            case types.TensorView():
                out = bytearray(varints(TypeTag.TENSOR_VIEW, *pointer_flags, self.index(type.element, loc)))
                for sizes in (type.shape, type.strides):
                    put_ints(out, "q", [DYNAMIC if size is None else size for size in sizes])
                return out
            case Signature(params):
                return varints(TypeTag.FUNCTION, len(params), *(self.index(p, loc) for p in params), 0)
        return self._encode_view(type, loc)

    def _encode_view(self, view: types.TiledView, loc: Loc | None) -> bytearray:
        out = bytearray([_VIEW_TAGS[type(view)]])
        flag_leads = self.target.version >= Version.V13_3
        if flag_leads:
            out.append(view.padding is not None)
        put_ints(out, "i", view.tile_shape)
        if isinstance(view, types.StridedView):
            put_ints(out, "i", view.steps)
        put_varint(out, self.index(view.tensor, loc))
        if isinstance(view, types.GatherScatterView):
            put_varint(out, view.sparse_dim)
        else:
            put_ints(out, "i", view.dim_map)
        if not flag_leads:
            out.append(view.padding is not None)
        if view.padding is not None:
            out.append(types.PADDINGS.index(view.padding))
        return out


_VIEW_TAGS = {
    types.PartitionView: TypeTag.PARTITION_VIEW,
    types.StridedView: TypeTag.STRIDED_VIEW,
    types.GatherScatterView: TypeTag.GATHER_SCATTER_VIEW,
}


class TypeReader:
    def __init__(self, cursor: Cursor, version: Version) -> None:
        self.cursor = cursor
        self.version = version
        self.entries: list[tuple[Any, str]] = []

    def read_section(self) -> None:
        for label, size in self.cursor.table("type", origin=self.cursor.position):
            with self.cursor.group(label, size) as entry:
                type = self._decode()
            entry.value = shorten(str(type))
            self.entries.append((type, entry.value))

    def use(self, label: str, kind: Any = types.Type) -> Any:
        """Reads a reference to a type, which must be an instance of `kind`."""
        type, text = self.cursor.pick(label, self.entries)
        self.cursor.last.value = text
        if not isinstance(type, kind):
            self.cursor.fail(f"The {label} cannot be {text}")
        return type

    def _decode(self) -> Any:
        cursor = self.cursor
        tag = cursor.varint("type tag")
        if tag in _SCALAR_BY_TAG:
            cursor.note(_SCALAR_BY_TAG[tag])
            return _SCALAR_BY_TAG[tag]
        if tag not in list(TypeTag):
            cursor.fail(f"Unknown type tag {tag}")
        cursor.note(TypeTag(tag).name.lower())
        if tag == TypeTag.TOKEN:
            return types.token
        if tag == TypeTag.TILE:
            return types.TileType(self.use("element type", types.Element), self._sizes("shape", "q"))
        if tag == TypeTag.FUNCTION:
            params = tuple(self.use("parameter type") for _ in range(cursor.count("count of parameters")))
            if cursor.varint("count of results"):
                cursor.fail("A kernel cannot return values")
            return Signature(params)
        if tag in (TypeTag.POINTER, TypeTag.TENSOR_VIEW):
            return self._decode_memory(tag)
        return self._decode_view(tag)

    def _sizes(self, label: str, code: str, dynamic: bool = False) -> tuple[Any, ...]:
        stored = self.cursor.ints(label, code, _MAX_RANK)
        sizes = tuple(None if dynamic and size == DYNAMIC else size for size in stored)
        if any(size is not None and size < 0 for size in sizes):
            self.cursor.fail(f"The {label} cannot be negative")
        self.cursor.note(", ".join("?" if size is None else str(size) for size in sizes))
        return sizes

    def _decode_memory(self, tag: int) -> types.Pointer | types.TensorView:
        has_kind = self.version >= Version.V13_4 and self.cursor.varint("flags")
        element = self.use("element type", types.Scalar)
        type: types.Pointer | types.TensorView = types.Pointer(element)
        if tag == TypeTag.TENSOR_VIEW:
            type = types.TensorView(
                element, self._sizes("shape", "q", True), self._sizes("strides", "q", True)
            )
        if has_kind and self.cursor.name("pointer kind", ("default", "unicast", "multicast")) == "multicast":
            self.cursor.fail("Multicast pointers are not supported")
        return type

    def _decode_view(self, tag: int) -> types.TiledView:
        cursor = self.cursor
        flag_leads = self.version >= Version.V13_3
        padded = flag_leads and cursor.varint("has padding")
        shape = self._sizes("tile shape", "i")
        steps = self._sizes("steps", "i") if tag == TypeTag.STRIDED_VIEW else ()
        tensor = self.use("tensor view", types.TensorView)
        sparse_dim = cursor.varint("sparse axis") if tag == TypeTag.GATHER_SCATTER_VIEW else 0
        dim_map = () if tag == TypeTag.GATHER_SCATTER_VIEW else self._sizes("axis order", "i")
        padded = padded if flag_leads else cursor.varint("has padding")
        padding = cursor.name("padding value", types.PADDINGS) if padded else None
        if tag == TypeTag.GATHER_SCATTER_VIEW:
            return types.GatherScatterView(shape, tensor, sparse_dim, padding)
        if tag == TypeTag.STRIDED_VIEW:
            return types.StridedView(shape, steps, tensor, dim_map, padding)
        return types.PartitionView(shape, tensor, dim_map, padding)
