"""The op table. Each op is declared once; printer, parser, bytecode, passes and interpreter read it."""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from . import rules, types
from . import semantics as sem
from .spec import REQUIRED, Attr, Operand, OpSpec, Trait
from .version import Version

BY_NAME: dict[str, OpSpec] = {}
BY_OPCODE: dict[int, OpSpec] = {}
_V2, _V3, _V4, _V5 = Version.V13_2, Version.V13_3, Version.V13_4, Version.V13_5


def having(traits: Trait) -> list[OpSpec]:
    """The ops declared so far that have any of these traits."""
    return [spec for spec in BY_NAME.values() if spec.has(traits)]


def _op(
    name: str,
    opcode: int | None,
    doc: str,
    operands: str | list[Operand],
    rule: rules.Rule,
    *attrs: Attr,
    **more: Any,
) -> OpSpec:
    """Declares an op. In `operands`, `x?` is optional and `x*` takes any number."""
    if isinstance(operands, str):
        operands = [
            Operand(word.rstrip("?*"), "optional" if "?" in word else "many" if "*" in word else "one")
            for word in operands.split()
        ]
    spec = BY_NAME[name] = OpSpec(name, opcode, doc, tuple(operands), attrs, rule, **more)
    if opcode is not None:
        BY_OPCODE[opcode] = spec
    return spec


def _enum(name: str, choices: str, default: Any = REQUIRED, since: Version = Version.V13_1) -> Attr:
    return Attr(name, "enum", default, tuple(choices.split()), since)


def _only(attr: Attr, allowed: str) -> Attr:
    return dataclasses.replace(attr, allowed=tuple(allowed.split()))


def _flag(name: str, since: Version = Version.V13_1) -> Attr:
    return Attr(name, "flag", False, since=since)


def _rounding(default: str = "nearest_even", since: Version = Version.V13_1) -> Attr:
    modes = "nearest_even zero negative_inf positive_inf approx full nearest_int_to_zero nearest_away"
    return _enum("rounding", modes, default, since)


def _signedness(name: str = "signedness") -> Attr:
    return _enum(name, "unsigned signed", "signed")


def _overflow(since: Version = Version.V13_1) -> Attr:
    return _enum("overflow", "none no_signed_wrap no_unsigned_wrap no_wrap", "none", since)


_FTZ, _NAN, _SIGN, _WRAP = _flag("flush_to_zero"), _flag("propagate_nan"), _signedness(), _overflow()
_IEEE = "nearest_even zero negative_inf positive_inf"
_ROUND = _only(_rounding(), _IEEE)
_ROUND_ROOT, _ROUND_QUOTIENT = _only(_ROUND, f"{_IEEE} approx"), _only(_ROUND, f"{_IEEE} approx full")
_ROUND_WHOLE = _only(_rounding("zero"), "zero negative_inf positive_inf")
_EACH = Trait.ELEMENTWISE
_SWAP = Trait.COMMUTATIVE
_RISKY = Trait.UNDEFINED
_EXACT = Trait.EXACT


def _family(kind: str, operands: str, lift: Callable[..., Any] | None) -> Callable[..., OpSpec]:
    """Declares elementwise ops whose operands and result share one type."""

    def declare(
        name: str,
        opcode: int | None,
        doc: str,
        function: Any,
        *attrs: Attr,
        traits: Trait = Trait.NONE,
        **more: Any,
    ) -> OpSpec:
        numpy = more.pop("numpy", None) or (lift and lift(function))
        rule = rules.arithmetic(kind)
        return _op(name, opcode, doc, operands, rule, *attrs, numpy=numpy, traits=_EACH | traits, **more)

    return declare


_float1, _float2 = _family("float", "source", sem.real), _family("float", "lhs rhs", sem.real)
_int1, _int2 = _family("integer", "source", sem.integer), _family("integer", "lhs rhs", sem.integer)

# fmt: off
# Floating point
absf = _float1("absf", 0, "Absolute value.", np.abs, traits=_EXACT)
negf = _float1("negf", 79, "Negation.", np.negative, traits=_EXACT)
ceil = _float1("ceil", 13, "Rounds up to a whole number.", np.ceil, traits=_EXACT)
floor = _float1("floor", 39, "Rounds down to a whole number.", np.floor, traits=_EXACT)
sqrt = _float1("sqrt", 100, "Square root.", np.sqrt, _FTZ, _ROUND_ROOT, traits=_EXACT)
rsqrt = _float1("rsqrt", 93, "One over the square root.", lambda x: 1 / np.sqrt(x), _FTZ)
exp = _float1("exp", 23, "e to the power of each element.",
    np.exp, _only(_rounding("full", _V3), "approx full"))
exp2 = _float1("exp2", 24, "2 to the power of each element.", np.exp2, _FTZ)
log = _float1("log", 63, "Natural logarithm.", np.log)
log2 = _float1("log2", 64, "Logarithm to base 2.", np.log2)
sin = _float1("sin", 98, "Sine.", np.sin)
cos = _float1("cos", 18, "Cosine.", np.cos)
tan = _float1("tan", 105, "Tangent.", np.tan)
sinh = _float1("sinh", 99, "Hyperbolic sine.", np.sinh)
cosh = _float1("cosh", 19, "Hyperbolic cosine.", np.cosh)
tanh = _float1("tanh", 106, "Hyperbolic tangent.", np.tanh, _only(_rounding("full", _V2), "approx full"))
addf = _float2("addf", 2, "Adds floats.", np.add, _FTZ, _ROUND, traits=_SWAP | _EXACT)
subf = _float2("subf", 103, "Subtracts floats.", np.subtract, _FTZ, _ROUND, traits=_EXACT)
mulf = _float2("mulf", 76, "Multiplies floats.", np.multiply, _FTZ, _ROUND, traits=_SWAP | _EXACT)
divf = _float2("divf", 20, "Divides floats.", np.divide, _FTZ, _ROUND_QUOTIENT, traits=_EXACT)
remf = _float2("remf", 89, "Remainder, with the sign of the dividend.", np.fmod, traits=_EXACT)
maxf = _float2("maxf", 69, "The larger float.", None, _NAN, _FTZ, numpy=sem.maxf, traits=_SWAP | _EXACT)
minf = _float2("minf", 71, "The smaller float.", None, _NAN, _FTZ, numpy=sem.minf, traits=_SWAP | _EXACT)
pow = _float2("pow", 84, "Raises a float to a float power.", sem.power)
atan2 = _float2("atan2", 110, "The angle whose tangent is lhs / rhs.", np.arctan2, since=_V2)
powi = _op("powi", 121, "Raises a float to an integer power.",
    "lhs rhs", rules.with_integers("float"), numpy=sem.real(np.power), traits=_EACH, since=_V4)
fma = _op("fma", 40, "lhs * rhs + acc, rounded once.",
    "lhs rhs acc", rules.arithmetic("float"), _FTZ, _ROUND, numpy=sem.fma, traits=_EACH)

# Integers
absi = _int1("absi", 1, "Absolute value.", np.abs)
negi = _int1("negi", 80, "Negation.", np.negative, _only(_overflow(_V2), "none no_signed_wrap"))
addi = _int2("addi", 3, "Adds integers, wrapping round.", np.add, _WRAP, traits=_SWAP)
subi = _int2("subi", 104, "Subtracts integers, wrapping round.", np.subtract, _WRAP)
muli = _int2("muli", 78, "Multiplies integers, wrapping round.", np.multiply, _WRAP, traits=_SWAP)
mulhii = _int2("mulhii", 77, "The high half of an unsigned product.", None, numpy=sem.mulhii, traits=_SWAP)
divi = _int2("divi", 21, "Divides integers.",
    None, _SIGN, _ROUND_WHOLE, numpy=sem.divi, traits=_RISKY | Trait.DIVIDES)
remi = _int2("remi", 90, "Remainder, with the sign of the dividend.",
    np.fmod, _SIGN, traits=_RISKY | Trait.DIVIDES)
maxi = _int2("maxi", 70, "The larger integer.", np.maximum, _SIGN, traits=_SWAP)
mini = _int2("mini", 72, "The smaller integer.", np.minimum, _SIGN, traits=_SWAP)
andi = _int2("andi", 4, "Bitwise and.", np.bitwise_and, traits=_SWAP)
ori = _int2("ori", 82, "Bitwise or.", np.bitwise_or, traits=_SWAP)
xori = _int2("xori", 108, "Bitwise exclusive or.", np.bitwise_xor, traits=_SWAP)
shli = _int2("shli", 96, "Shifts left.", np.left_shift, _WRAP)
shri = _int2("shri", 97, "Shifts right; a signed shift copies the sign bit.", np.right_shift, _SIGN)

# Comparison and choice
_PREDICATE = _enum("predicate",
    "equal not_equal less_than less_than_or_equal greater_than greater_than_or_equal")
cmpi = _op("cmpi", 15, "Compares integers.",
    "lhs rhs", rules.compare("integer"), _PREDICATE, _SIGN, numpy=sem.cmpi, traits=_EACH)
cmpf = _op("cmpf", 14, "Compares floats; with a NaN, only an unordered comparison is true.",
    "lhs rhs", rules.compare("float"), _PREDICATE, _enum("ordering", "unordered ordered", "ordered"),
    numpy=sem.cmpf, traits=_EACH | _EXACT)
select = _op("select", 95, "Picks one of two elements by a mask.",
    "condition if_true if_false", rules.select, numpy=sem.select, traits=_EACH)


# Conversions
def _cast(name: str, opcode: int, doc: str, rule: rules.Rule, numpy: Any, *attrs: Attr) -> OpSpec:
    return _op(name, opcode, doc, "source", rule, *attrs, numpy=numpy, traits=_EACH | _EXACT)


exti = _cast("exti", 37, "Widens integers.",
    rules.convert("integer", "integer", operator.lt), sem.convert, _SIGN)
trunci = _cast("trunci", 107, "Keeps the low bits of integers.",
    rules.convert("integer", "integer", operator.gt), sem.convert, _WRAP)
ftof = _cast("ftof", 42, "Converts between float types.",
    rules.convert("float", "float"), sem.convert, _only(_ROUND, f"{_IEEE} nearest_away"))
itof = _cast("itof", 59, "Converts integers to floats.",
    rules.convert("integer", "float"), sem.convert, _SIGN, _only(_ROUND, "nearest_even"))
ftoi = _cast("ftoi", 43, "Converts floats to integers, dropping the fraction.",
    rules.convert("float", "integer"), sem.ftoi, _flag("saturating", _V4), _SIGN,
    _only(_rounding("nearest_int_to_zero"), "nearest_int_to_zero"))
bitcast = _cast("bitcast", 9, "Reads the same bits as another type.", rules.bitcast, sem.bitcast)
int_to_ptr = _cast("int_to_ptr", 51, "Reads integers as addresses.",
    rules.convert("integer", "pointer"), sem.identity)
ptr_to_int = _cast("ptr_to_int", 86, "Reads addresses as integers.",
    rules.convert("pointer", "integer"), sem.identity)
ptr_to_ptr = _cast("ptr_to_ptr", 87, "Changes what pointers point to.",
    rules.convert("pointer", "pointer"), sem.identity)
pack = _op("pack", 111, "Reads a flat tile as bytes.", "source", rules.repack, numpy=sem.pack, since=_V3)
unpack = _op("unpack", 112, "Reads bytes as a flat tile.",
    "source", rules.repack, numpy=sem.unpack, since=_V3)

# Making and reshaping tiles
constant = _op("constant", 16, "A tile of one value, or of a value per element.",
    "", rules.constant, Attr("value", "elements"), numpy=sem.constant)
iota = _op("iota", 58, "The integers from 0 up.", "", rules.iota, numpy=sem.iota)
reshape = _op("reshape", 91, "The same elements in another shape.",
    "source", rules.reshape, numpy=sem.reshape, traits=Trait.REARRANGES)
broadcast = _op("broadcast", 11, "Repeats a tile along its axes of size 1.",
    "source", rules.broadcast, numpy=sem.broadcast, traits=Trait.REARRANGES)
permute = _op("permute", 83, "Reorders a tile's axes.",
    "source", rules.permute, Attr("permutation", "ints"), numpy=sem.permute, traits=Trait.REARRANGES)
cat = _op("cat", 12, "Joins two tiles along an axis.",
    "lhs rhs", rules.cat, Attr("dim", "int"), numpy=sem.cat)
extract = _op("extract", 38, "One of the equal sub-tiles of a tile.",
    "source indices*", rules.extract, numpy=sem.extract, traits=_RISKY | Trait.REARRANGES)
insert = _op("insert", 118, "A tile with one of its equal sub-tiles replaced.",
    "source destination indices*", rules.insert, numpy=sem.insert, traits=_RISKY, since=_V4)

# Matrix products and reductions
mmaf = _op("mmaf", 73, "Float matrix product, added to an accumulator.",
    "lhs rhs acc", rules.mmaf, _flag("fast_acc", _V3), numpy=sem.mmaf, traits=Trait.PRODUCT)
mmai = _op("mmai", 74, "Integer matrix product, added to an accumulator.",
    "lhs rhs acc", rules.mmai, _signedness("signedness_lhs"), _signedness("signedness_rhs"), numpy=sem.mmai,
    traits=Trait.PRODUCT)
mmaf_scaled = _op("mmaf_scaled", 114, "Matrix product with a scale per run of the inner axis.",
    "lhs rhs acc lhs_scale rhs_scale", rules.mma, numpy=sem.mmaf_scaled, since=_V3, traits=Trait.PRODUCT)
_IDENTITIES = Attr("identities", "identities")
reduce = _op("reduce", 88, "Combines the elements along an axis.",
    "values*", rules.combine(keeps_axis=False), Attr("dim", "int"), _IDENTITIES, results=None, regions=1,
    traits=Trait.COMBINES)
scan = _op("scan", 94, "The running combination along an axis.",
    "values*", rules.combine(keeps_axis=True), Attr("dim", "int"), Attr("reverse", "bool", False),
    _IDENTITIES, results=None, regions=1, traits=Trait.COMBINES)


# Control flow
def _exit(name: str, opcode: int, doc: str) -> OpSpec:
    return _op(name, opcode, doc, "values*", rules.unchecked, results=0, traits=Trait.TERMINATOR)


if_ = _op("if", 50, "Runs one of two regions.", "condition", rules.branch, results=None, regions=2)
for_ = _op("for", 41, "Counts from lower up to upper by a positive step.",
    "lower upper step values*", rules.counted_loop, _flag("unsigned", _V2), results=None, regions=1,
    traits=Trait.LOOP | _RISKY | Trait.COUNTED)
loop = _op("loop", 65, "Repeats its region until a break.",
    "values*", rules.loop, results=None, regions=1, traits=Trait.LOOP)
yield_ = _exit("yield", 109, "Ends a region, giving its results.")
continue_ = _exit("continue", 17, "Starts the next iteration of the innermost loop.")
break_ = _exit("break", 10, "Leaves the innermost loop, giving its results.")
return_ = _exit("return", 92, "Ends this block of the grid.")

# The grid, facts and debugging
get_tile_block_id = _op("get_tile_block_id", 48, "This block's position in the grid.",
    "", rules.grid, results=3)
get_num_tile_blocks = _op("get_num_tile_blocks", 46, "The size of the grid.", "", rules.grid, results=3)
assume = _op("assume", 6, "Passes a value on, promising the back end a fact about it.",
    "source", rules.assume, Attr("predicate", "predicate"), numpy=sem.identity, traits=_RISKY | Trait.ASSUMES)
assert_ = _op("assert", 5, "Stops the kernel where an element is false.",
    "condition", rules.condition, Attr("message", "str"), results=0, traits=Trait.EFFECT)
print_tko = _op("print_tko", 85, "Prints tiles through a printf format.",
    [Operand("values", "many"), Operand("token", "optional", _V2)], rules.print_, Attr("format", "str"),
    traits=Trait.EFFECT)

# Tokens
make_token = _op("make_token", 68, "A token that waits for nothing.", "", rules.tokens)
join_tokens = _op("join_tokens", 60, "A token that waits for all of these.", "tokens*", rules.join)
gdc_launch_dependents_tko = _op("gdc_launch_dependents_tko", 119, "Lets the next kernel on the stream start.",
    "token?", rules.tokens, traits=Trait.EFFECT, since=_V4)
gdc_wait_tko = _op("gdc_wait_tko", 120, "Waits for the previous kernel on the stream to finish.",
    "token?", rules.tokens, traits=Trait.EFFECT, since=_V4)

# Views
make_tensor_view = _op("make_tensor_view", 67, "An array, from its pointer, sizes and strides.",
    "base shape* strides*", rules.tensor_view, traits=Trait.VIEWS)
make_partition_view = _op("make_partition_view", 66, "Cuts an array into adjacent tiles.",
    "source", rules.tiled_view(types.PartitionView), traits=Trait.VIEWS)
make_strided_view = _op("make_strided_view", 116, "Cuts an array into tiles a fixed step apart.",
    "source", rules.tiled_view(types.StridedView), since=_V3, traits=Trait.VIEWS)
make_gather_scatter_view = _op("make_gather_scatter_view", 115, "Indexes one axis of an array by a tile.",
    "source", rules.tiled_view(types.GatherScatterView), since=_V3, traits=Trait.VIEWS)
get_index_space_shape = _op("get_index_space_shape", 45, "How many tiles a view has along each axis.",
    "source", rules.sizes_of(types.TiledView), results=None)
get_tensor_shape = _op("get_tensor_shape", 47, "The sizes of an array.",
    "source", rules.sizes_of(types.TensorView), results=None)
get_global = _op("get_global", 44, "The address of a variable of the module.",
    "", rules.address, Attr("name", "str"))
offset = _op("offset", 81, "Moves pointers by a number of elements.",
    "pointers offsets", rules.with_integers("pointer"), numpy=sem.offset, traits=_EACH)

# Memory. The last result is a token; `value` is what is written.
_ORDERS, _SCOPES = "weak relaxed acquire release acq_rel", "tl_blk device sys"
_PLAIN = _enum("order", _ORDERS, "weak"), _enum("scope", _SCOPES, None), Attr("hints", "hints", None)
_ATOMIC = _enum("order", _ORDERS), _enum("scope", _SCOPES)
_MODE = _enum("mode", "and or xor add addf max min umax umin xchg")
_LOAD, _STORE = Trait.READS | _RISKY, Trait.WRITES | _RISKY
load_view_tko = _op("load_view_tko", 62, "Loads one tile of a view.",
    "view index* token?", rules.view_access, *_PLAIN, Attr("inbounds", "bools", (), since=_V4), results=2,
    traits=_LOAD)
store_view_tko = _op("store_view_tko", 102, "Stores one tile of a view, clipped to the array.",
    "value view index* token?", rules.view_access, *_PLAIN, Attr("inbounds", "bools", (), since=_V4),
    traits=_STORE)
atomic_red_view_tko = _op("atomic_red_view_tko", 117, "Atomically combines a tile into a view.",
    "view index* value token?", rules.view_access, *_ATOMIC, _MODE, Attr("inbounds", "bools", (), since=_V5),
    traits=_LOAD | _STORE, since=_V3)
load_ptr_tko = _op("load_ptr_tko", 61, "Loads an element through each pointer.",
    "pointers mask? padding? token?", rules.pointer_access, *_PLAIN, results=2, traits=_LOAD)
store_ptr_tko = _op("store_ptr_tko", 101, "Stores an element through each pointer.",
    "pointers value mask? token?", rules.pointer_access, *_PLAIN, traits=_STORE)
atomic_rmw_tko = _op("atomic_rmw_tko", 8, "Atomically updates elements, giving their old values.",
    "pointers value mask? token?", rules.pointer_access, *_ATOMIC, _MODE, results=2, traits=_LOAD | _STORE)
atomic_cas_tko = _op("atomic_cas_tko", 7, "Atomically replaces elements that match, giving their old values.",
    "pointers expected value mask? token?", rules.pointer_access, *_ATOMIC, results=2, traits=_LOAD | _STORE)

# Surface ops: the front end writes them, and passes lower them.
known = _op("known", None, "Passes on part of an argument, with what the signature knows about it.",
    "source", rules.same, Attr("constant", "int", None), Attr("divisor", "int", 1),
    Attr("lower", "int", None), Attr("memory", "strs", ()), _flag("overlaps_itself"), numpy=sem.identity,
    traits=_RISKY | Trait.ASSUMES)
promise_inside = _op("promise_inside", None, "Tells tw.debug that an unchecked index lies in its axis.",
    "index size mask?", rules.unchecked, Attr("axis", "int"), results=0, traits=Trait.EFFECT)
_TILING = Attr("dim_map", "ints"), Attr("steps", "ints", None), Attr("inbounds", "bools", ())
array_load = _op("array_load", None, "Loads the tile at a tile index of an array.",
    "view index* token?", rules.array_access, *_TILING, Attr("padding", "enum", None, types.PADDINGS),
    *_PLAIN, results=2, traits=_LOAD)
array_store = _op("array_store", None, "Stores a tile at a tile index of an array.",
    "value view index* token?", rules.array_access, *_TILING, *_PLAIN, traits=_STORE)
modi = _int2("modi", None, "Python's % on signed integers: the sign is the divisor's.",
    np.mod, traits=_RISKY | Trait.DIVIDES)
modf = _float2("modf", None, "Python's % on floats: the sign is the divisor's.", np.mod, traits=_EXACT)
for_break = _op("for_break", None, "A counted loop that may be left early.",
    "lower upper step values*", rules.counted_loop, _flag("unsigned"), results=None, regions=1,
    traits=Trait.LOOP | _RISKY | Trait.COUNTED)
