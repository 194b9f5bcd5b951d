"""What a bytecode version and a GPU architecture can express, and the errors for what they cannot."""

import warnings
from dataclasses import dataclass

from ..ir import Function, Loc, Op, Version, ops, types
from ..ir.attributes import WARPS, Hints, hints_for
from ..ir.errors import TileUnsupportedFeatureError
from ..ir.spec import Attr

# Errors speak of what the user wrote, where Tile IR has another name for it.
_FEATURES = {
    "mmaf_scaled": "mma_scaled",
    "pack": "pack_to_bytes",
    "unpack": "unpack_from_bytes",
    "make_strided_view": "traversal_steps",
    "make_gather_scatter_view": "advanced indexing",
    "atomic_red_view_tko": "an atomic update of a tiled view",
    "gdc_wait_tko": "grid_dependency_control_wait",
    "gdc_launch_dependents_tko": "grid_dependency_control_launch_dependents",
    "inbounds": "check_bounds=False",
    "fast_acc": "use_fast_acc",
}
_NARROW_FLOATS = {
    types.f8E4M3FN: ("float8_e4m3fn", 90),
    types.f8E5M2: ("float8_e5m2", 90),
    types.f8E8M0FNU: ("float8_e8m0fnu", 100),
    types.f4E2M1FN: ("float4_e2m1fn", 100),
    types.f8E5M3FNU: ("float8_e5m3fnu", 107),
}
"""Each one's name in the language, and the first architecture that has it."""


@dataclass(frozen=True)
class Target:
    version: Version
    arch: str | None = None

    def require(self, feature: str, version: Version, loc: Loc | None) -> None:
        if self.version < version:
            raise TileUnsupportedFeatureError(
                f"{feature} requires tileiras {version} or later, but the bytecode version is {self.version}",
                loc,
            )

    def require_arch(self, feature: str, first: int, loc: Loc | None) -> None:
        if self.arch and int(self.arch.removeprefix("sm_").rstrip("af")) < first:
            raise TileUnsupportedFeatureError(
                f"{feature} is not supported on {self.arch}: it needs sm_{first} or later", loc
            )

    def check_element(self, element: types.Scalar, loc: Loc | None) -> None:
        name, first = _NARROW_FLOATS.get(element, (element.name, 0))
        if first == 90 and self.version >= Version.V13_5:
            first = 89
        self.require_arch(name, first, loc)
        self.require(name, element.since, loc)

    def check_op(self, op: Op, too_new: tuple[Attr, ...]) -> None:
        """`too_new` are the attributes that this version cannot write, so must be at their defaults."""
        spec = op.spec
        if spec.since > self.version:
            self.require(_FEATURES.get(spec.name, spec.name), spec.since, op.loc)
        for attr in too_new:
            value = op.attrs[attr.name]
            if any(value) if attr.kind == "bools" else value != attr.default:
                label = "rounding_mode" if attr.name == "rounding" else attr.name
                self.require(_FEATURES.get(attr.name, f"{spec.name} {label}={value}"), attr.since, op.loc)
        if spec is ops.ftof and op["rounding"] != "nearest_even":
            source, result = op["source"].type.element, op.result.type.element
            early = result is types.f8E8M0FNU and source not in (types.f64, types.f8E4M3FN, types.f8E5M2)
            feature = f"converting {source} to {result} with rounding_mode={op['rounding']}"
            self.require(feature, Version.V13_3 if early else Version.V13_4, op.loc)
        elif op.attrs.get("mode") == "addf" and op["value"].type.element is types.bf16:
            self.require_arch("atomic add of bfloat16", 90, op.loc)
            self.require("bfloat16 on atomic add", Version.V13_3, op.loc)

    def hints(self, hints: Hints, loc: Loc | None) -> dict[str, dict[str, int]]:
        """`hints` as this version takes them. TMA is allowed unless forbidden, so that goes unsaid."""
        if self.version < Version.V13_3 and self.arch:
            hints = {self.arch: hints_for(hints, self.arch)}
        spoken = {
            arch: {key: value for key, value in entries.items() if (key, value) != ("allow_tma", True)}
            for arch, entries in hints.items()
        }
        if spoken.get("default"):
            self.require("a hint with no target architecture", Version.V13_3, loc)
        return {arch: entries for arch, entries in spoken.items() if entries}

    def kernel_hints(self, function: Function) -> Hints:
        hints = self.hints(function.hints, function.loc)
        for entries in hints.values():
            warps = entries.get(WARPS)
            if warps is not None and self.version < Version.V13_3:
                warnings.warn(
                    f"num_worker_warps is ignored: it requires tileiras {Version.V13_3}, "
                    f"but the bytecode version is {self.version}",
                    stacklevel=2,
                )
                del entries[WARPS]
            elif warps not in (None, 4, 8):
                self.require(f"num_worker_warps={warps}", Version.V13_5, function.loc)
        return hints
