import dataclasses
import enum

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tileworkbench.tile as ct
from tileworkbench.tile import compilation as ours


class Kind(enum.Enum):
    K_one = 1


@dataclasses.dataclass(frozen=True)
class Pair:
    first: object
    second: object


DTYPES = ["bool_", "uint8", "int64", "bfloat16", "tfloat32", "float32", "float8_e4m3fn", "float8_e8m0fnu"]
PER_AXIS = {
    "stride_lower_bound_incl": [None, 0, -4],
    "stride_constant": [None, 0, 32],
    "shape_constant": [None, 16],
    "stride_divisible_by": [1, 8],
    "shape_divisible_by": [1, 4, 16],
}


@st.composite
def parameters(draw):
    """A function that builds the same constraints from either implementation."""
    ndim, dtype = draw(st.integers(0, 5)), draw(st.sampled_from(DTYPES))
    facts = {name: [draw(st.sampled_from(values)) for _ in range(ndim)] for name, values in PER_AXIS.items()}
    facts["may_alias_internally"] = overlap = draw(st.booleans())
    facts["base_addr_divisible_by"] = draw(st.sampled_from([1, 16]))
    facts["alias_groups"] = draw(st.sampled_from([(), ("group0", "group1")]))
    index = draw(st.sampled_from(["int32", "int64"]))
    constant = draw(st.one_of(st.booleans(), st.integers(), st.floats(), st.none(), st.text(max_size=5)))

    def build(language):
        c = language.compilation
        array = c.ArrayConstraint(
            getattr(language, dtype), ndim, index_dtype=getattr(language, index), **facts
        )
        arrays = c.ListConstraint(array, alias_groups=(), elements_may_alias=overlap)
        items = [
            array,
            constant,
            (arrays, c.ScalarConstraint(array.dtype), ()),
            Pair(Kind.K_one, array.dtype),
        ]
        return c.KernelSignature(items, c.CallingConvention.cutile_python_v3())

    return build


@settings(max_examples=25)
@given(parameters())
def test_symbols_read_back(build):
    signature = build(ct).with_mangled_symbol("my_Kernel")
    found = ours.demangle_kernel_name(signature.symbol, allowed_dataclasses=[Pair], allowed_enums=[Kind])
    assert found == ("my_Kernel", signature)


@settings(max_examples=25)
@given(parameters())
def test_symbols_are_cutiles(build):
    peer = pytest.importorskip("cuda.tile")
    assert build(ct).with_mangled_symbol("f").symbol == build(peer).with_mangled_symbol("f").symbol


@pytest.mark.parametrize(
    "symbol",
    ["f", "f_Kt9", "f_Kt1_Q", "f_Kt1_T1Si32", "f_Kt1_A1f32_2t1", "f_Kt1_I007", "f_Kt3_Dos_zsystem_z1I1"],
)
def test_bad_symbols(symbol):
    with pytest.raises(ValueError):
        ours.demangle_kernel_name(symbol)
