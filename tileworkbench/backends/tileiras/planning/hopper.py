"""The plans for Hopper (sm_90), best first. docs/planning.md lists the rules.

Left alone, `tileiras` feeds any reduction or product by TMA, from an extra group of warps, and gives the
block every register of its processor. One block then runs at a time, and nothing hides its waits.

A plan does not know the grid, so each rule must also hold for a launch too small to fill the GPU.
"""

from collections.abc import Mapping
from dataclasses import replace

from ....ir import Version, types
from ....ir.attributes import CTAS, OCCUPANCY, WARPS
from .plan import Choice, Plan
from .workload import Workload

DEFAULT_WARPS = 4
WARPS_AT_64_REGISTERS = 32
"""A processor has 65,536 registers: this many warps fit if each thread has 64."""
ELEMENTS_PER_WARP = 1024
GROUP_ROWS = 64
"""A group of four warps multiplies this many rows at a time. Lower tiles miss the fast instructions."""
GROUP_ACCUMULATORS = 16384
"""Half the registers of a group of four warps: the other half go to operands and addresses."""
SMALLEST_PRODUCT = 256
SMALL_SPILL = 128
"""Up to this many bytes a thread, a spill stays in L1 and costs less than the remedies."""

_DEFAULTS = Plan(spill_allowance=SMALL_SPILL)
_SECOND_BLOCK = Choice(2, "a second block on each processor computes while the first waits")
_AFTER_SPILL = Plan(warps=Choice(8, "four warps have too few registers for this kernel"))

Given = Mapping[str, int]


def plans(work: Workload, given: Given, version: Version) -> list[Plan]:
    """`given` holds the user's own entry hints."""
    if given.get(CTAS, 1) > 1:  # tiles are split over a cluster, which the rules do not model
        found = [_DEFAULTS, _AFTER_SPILL]
    elif work.products:
        found = _with_products(work, given)
    elif work.takes_locks:
        found = _with_locks(work)
    elif work.streamed or work.combines_rows or _wants_tma(work):
        found = _pipelined(work, given)
    else:
        found = _single_pass(work, given)
    return list(dict.fromkeys(_expressible(plan, version) for plan in found))


def _tma_by_default(work: Workload) -> bool:
    return bool(work.combinations) and any(work.suits_tma(op) for op, _ in work.loads)


def _wants_tma(work: Workload) -> bool:
    return any(entry.get("allow_tma") for op, _ in work.loads for entry in (op["hints"] or {}).values())


def _expressible(plan: Plan, version: Version) -> Plan:
    """`plan`, with a number of warps that the bytecode version can state."""
    if plan.warps is None or version >= Version.V13_5:
        return plan
    if version < Version.V13_3:
        return _DEFAULTS
    if plan.warps.value < DEFAULT_WARPS:
        return replace(plan, warps=None)
    if plan.warps.value > 8:
        return replace(plan, warps=Choice(8, f"the most that bytecode {version} allows"), occupancy=None)
    return plan


def _single_pass(work: Workload, given: Given) -> list[Plan]:
    """A block loads its tiles once, so there is nothing to pipeline: many small blocks hide the waits."""
    tile, combines = work.largest_tile, bool(work.combinations)
    warps = given.get(WARPS) or _warps_for(work, given.get(OCCUPANCY))
    if tile > 2 * ELEMENTS_PER_WARP * warps or not work.loads:
        return [_DEFAULTS]
    pointers = work.narrow_elements >= ELEMENTS_PER_WARP
    if not combines and not pointers and warps <= DEFAULT_WARPS:
        return [_DEFAULTS]
    roomy = Plan(
        warps=_spread(tile, warps),
        plain_loads="each tile is loaded once, so TMA has nothing to overlap and its extra warps would idle",
        pointer_loads=pointers,
        spill_allowance=SMALL_SPILL,
    )
    # With four warps and several tiles to load, so few registers would make the loads wait for each other.
    crowdable = warps > DEFAULT_WARPS or (tile == warps * ELEMENTS_PER_WARP and len(work.loads) == 1)
    if given:
        return [roomy, _DEFAULTS]
    if not combines or not crowdable or warps == WARPS_AT_64_REGISTERS:
        return [roomy, _wider(roomy, tile, warps)]
    crowded = replace(roomy, occupancy=_crowd(warps))
    if warps > 8:
        return [crowded, roomy]
    return [crowded, replace(_wider(roomy, tile, warps), occupancy=_crowd(2 * warps)), roomy]


def _warps_for(work: Workload, occupancy: int | None) -> int:
    tile = work.largest_tile
    if tile <= ELEMENTS_PER_WARP:
        # Four warps would have at most 16 bytes a thread to load.
        light = tile <= ELEMENTS_PER_WARP // 2 and work.combinations
        narrow = work.narrow_elements == ELEMENTS_PER_WARP and all(work.suits_tma(op) for op, _ in work.loads)
        return 2 if (light or narrow) and occupancy is None else DEFAULT_WARPS
    if occupancy is None or (tile <= DEFAULT_WARPS * ELEMENTS_PER_WARP and not _tma_by_default(work)):
        return min(max(tile // ELEMENTS_PER_WARP, DEFAULT_WARPS), WARPS_AT_64_REGISTERS)
    fitting = 1 << max(WARPS_AT_64_REGISTERS // occupancy, 1).bit_length() - 1
    return max(min(fitting, 2 * tile // ELEMENTS_PER_WARP, 16), DEFAULT_WARPS)


def _spread(tile: int, warps: int) -> Choice | None:
    if warps == DEFAULT_WARPS:
        return None
    each = max(tile // (32 * warps), 1)
    return Choice(warps, f"the largest tile has {tile:,} elements, which gives each thread {each}")


def _wider(plan: Plan, tile: int, warps: int) -> Plan:
    return replace(plan, warps=_spread(tile, min(2 * warps, WARPS_AT_64_REGISTERS)))


def _crowd(warps: int) -> Choice:
    blocks = WARPS_AT_64_REGISTERS // warps
    return Choice(blocks, "that many blocks fit at 64 registers a thread, and hide each other's waits")


def _with_locks(work: Workload) -> list[Plan]:
    reason = "a load cannot start before the lock is taken, and TMA would hold the lock for longer"
    warps = (
        Choice(8, "more warps release the lock sooner") if work.largest_tile >= ELEMENTS_PER_WARP else None
    )
    return [Plan(warps=warps, plain_loads=reason, pointer_loads=True)]


def _pipelined(work: Workload, given: Given) -> list[Plan]:
    """TMA stays where it is the default: in a small grid, only its prefetching keeps memory busy."""
    tile = work.largest_tile
    if not _tma_by_default(work):
        return _pipelined_without_tma(work, given)
    if given:
        return [_DEFAULTS]
    found = [Plan(occupancy=_SECOND_BLOCK, spill_allowance=SMALL_SPILL // 2), _DEFAULTS, _AFTER_SPILL]
    if not work.persistent and tile <= (ELEMENTS_PER_WARP if work.streamed else GROUP_ACCUMULATORS):
        found.insert(
            0, Plan(occupancy=Choice(4, "its tiles are small enough for four blocks on a processor"))
        )
    return found


def _pipelined_without_tma(work: Workload, given: Given) -> list[Plan]:
    """Nothing prefetches, so memory is kept busy by the number of loads in flight."""
    tile = work.largest_tile
    plan = Plan(pointer_loads=work.narrow_elements >= ELEMENTS_PER_WARP, spill_allowance=SMALL_SPILL)
    if given or tile < ELEMENTS_PER_WARP:
        return [plan, _DEFAULTS]
    if tile > 4 * ELEMENTS_PER_WARP:
        plan = replace(plan, warps=_spread(tile, 16))
        return [replace(plan, occupancy=_crowd(16)), plan]
    if not plan.pointer_loads:
        return [_DEFAULTS]
    plan = replace(plan, warps=_spread(tile, 8))
    return [replace(plan, occupancy=_crowd(8), spill_allowance=0), plan]


def _with_products(work: Workload, given: Given) -> list[Plan]:
    held, rows = work.accumulators, work.product_rows
    looped = any(site.loops for site in work.products)
    if held < SMALLEST_PRODUCT and not looped:
        return [_DEFAULTS]
    if work.operand_types == {types.f32} or (rows < GROUP_ROWS and not looped and not work.streamed):
        reason = "these products read their operands from registers, so TMA only adds a detour"
        warps = Choice(8, f"the accumulators take {held:,} registers") if held >= 4096 else None
        return [Plan(warps=warps, plain_loads=reason, spill_allowance=SMALL_SPILL), _DEFAULTS]
    if held >= 2 * GROUP_ACCUMULATORS:
        return _two_groups(work, given)
    if given:  # tuned by hand: a second group would halve the registers that the user's occupancy leaves
        return [_DEFAULTS, _AFTER_SPILL]
    paired = [Plan(occupancy=_SECOND_BLOCK), _DEFAULTS, _AFTER_SPILL]
    if not looped or rows < GROUP_ROWS:
        return paired
    sixteen_bits = all(operand.bits == 16 for operand in work.operand_types)
    if sixteen_bits and not all(work.suits_tma(op) for op, _ in work.streamed if op.result.type.size >= 1024):
        return [Plan(warps=Choice(8, "TMA cannot load an operand, so more warps share the loading"))]
    if len(work.products) > 1 and rows >= 2 * GROUP_ROWS and sixteen_bits:
        split = Plan(
            warps=Choice(8, f"two groups of warps share {rows} rows, and take turns on the tensor cores")
        )
        if held <= GROUP_ACCUMULATORS and not work.operands_are_loaded:
            return [replace(split, occupancy=_SECOND_BLOCK), split]
        return [split]
    # A second block halves the shared memory, and so the depth of prefetching. That is safe where steps
    # are short, or where arithmetic between the products sets the pace.
    shallow = work.step_bytes <= 12 * 1024 and sixteen_bits
    busy = not work.operands_are_loaded and (len(work.products) <= 2 or work.combinations)
    return paired if shallow or busy or held > GROUP_ACCUMULATORS else [_DEFAULTS, _AFTER_SPILL]


def _two_groups(work: Workload, given: Given) -> list[Plan]:
    held = work.accumulators
    reason = f"the accumulators take {held:,} registers, {held // 128} a thread with four warps"
    plan = Plan(warps=Choice(8, reason))
    direct = work.operands_are_loaded and all(work.suits_tma(op) for op, _ in work.streamed)
    if direct and work.step_bytes >= 48 * 1024 and given.get(WARPS, 8) == 8:
        step = work.step_bytes // 1024
        return [replace(plan, latency=Choice(7, f"a step loads {step} KiB, so prefetch all that fits")), plan]
    return [plan]
