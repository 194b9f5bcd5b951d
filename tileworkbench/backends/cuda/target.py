"""What our back end needs to know of each GPU architecture."""

_SHARED_KIB = {75: 64, 80: 163, 86: 99, 87: 163, 88: 99, 89: 99, 90: 227, 100: 227, 103: 227, 110: 227}
_SHARED_KIB |= {107: 227, 120: 99, 121: 99}
ARCHITECTURES = tuple(f"sm_{number}" for number in sorted(_SHARED_KIB))


def number_of(arch: str | None) -> int:
    """90 for sm_90, which is also the default."""
    return int((arch or "sm_90").partition("_")[2])


def shared_limit(target: int) -> int:
    """The most bytes of shared memory that one CUDA block may have."""
    return _SHARED_KIB[target] << 10
