"""C++ names for the kernel and its values, as close to the source's as C++ allows."""

import itertools
import re
from functools import cache

from ....ir import Function, Value, ops, thread_ops, types
from .prelude import paragraphs

_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class
compl concept const const_cast consteval constexpr constinit continue decltype default delete do double
dynamic_cast else enum explicit export extern false float for friend goto if inline int long main mutable
namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct switch
template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void
volatile wchar_t while xor xor_eq assert offsetof NULL linux unix va_arg va_start va_end va_copy threadIdx
blockIdx blockDim gridDim warpSize printf memcpy memset min max i j shared all_shared blocks_x block_x signals
"""
_MATH = """
atan2 ceil copysign cos cosh exp exp2 fabs floor fma fmax fmin fmod log log2 pow rsqrt sin sinh sqrt tan tanh
"""
"""The functions that a kernel may call, which its variables must not hide."""
_BUILT_IN = re.compile(r"(cuda|CUDA|CU_|ptx_|mma_|atomic[A-Z]).*")


_ROLES = {
    **dict.fromkeys((ops.load_ptr_tko, thread_ops.load_vector, thread_ops.shared_load), "loaded"),
    **dict.fromkeys((thread_ops.shuffle, thread_ops.shuffle_xor), "neighbour"),
    **dict.fromkeys((ops.addf, ops.fma), "sum"),
    ops.maxf: "largest",
    ops.minf: "least",
    ops.get_tile_block_id: "bid",
    thread_ops.to_words: "words",
    thread_ops.divide_runs: "quotient",
    thread_ops.reciprocals: "inverse",
    thread_ops.load_matrices: "fragments",
    thread_ops.mma_fragments: "product",
}


@cache
def _reserved() -> frozenset[str]:
    math = (name + suffix for name in _MATH.split() for suffix in ("", "f"))
    return frozenset([*_KEYWORDS.split(), *math]).union(*paragraphs())


def _allowed(name: str) -> str:
    return f"{name}_" if name in _reserved() or _BUILT_IN.fullmatch(name) else name


def entry_name(symbol: str) -> str:
    """A kernel shares its scope with everything that CUDA declares, none of which ends like this."""
    return symbol if symbol.endswith("_kernel") else f"{symbol}_kernel"


class Names:
    def __init__(self, entry: str, function: Function) -> None:
        self._function = function
        self._names: dict[Value, str] = {}
        self._taken = {entry}
        self._counters: dict[str, itertools.count[int]] = {}

    def fresh(self, wish: str | None) -> str:
        name = stem = re.sub(r"[\W_]+", "_", wish or "", flags=re.ASCII).strip("_").lstrip("0123456789_")
        counter = self._counters.setdefault(stem, itertools.count(2 if stem else 0))
        while not name or _allowed(name) in self._taken:
            name = f"{stem}_{next(counter)}" if stem else f"t{next(counter)}"
        self._taken.add(_allowed(name))
        return _allowed(name)

    def __getitem__(self, value: Value) -> str:
        if value not in self._names:
            self._names[value] = self.fresh(value.name or self._role(value))
        return self._names[value]

    def _role(self, value: Value) -> str | None:
        """What a value that the source has no name for is."""
        op, element = self._function.definitions.get(value), value.type.element
        if isinstance(element, types.Pointer):
            return "address"
        if op and op.spec is ops.if_:
            op = self._function.definitions.get(next(iter(op.regions[0].terminator.operands), value))
        return "mask" if element is types.i1 else _ROLES.get(op.spec) if op else None

    def same(self, a: Value, b: Value) -> bool:
        """Whether two values are in one variable."""
        return self[a] == self._names.get(b)

    def __setitem__(self, value: Value, name: str) -> None:
        self._names[value] = name
