"""Steers round NVRTC's wrong code for negated integers and absolute values. docs/backends.md has more.

The faults are in its last step, from PTX to machine code. Its first step makes these instructions out of all
kinds of arithmetic, so only the PTX shows whether a kernel is at risk.
"""

import re

_UNSAFE = "abs.s", "neg.s16"
_NEGATION = re.compile(r"neg\.s32\s+(%\w+)")
_COPY = re.compile(r"\bmov\.[bsu]32\s+(%\w+), (%\w+);")
_EXTREME = re.compile(r"\b(?:min|max)\.s32\s+%\w+, (\S+), (\S+);")

# The zero hides a value from the last step, and the asm from the first, which would cancel two such zeros.
_HIDING = "__constant__ long long unknown_zero;\n" + "".join(
    f"static __device__ __forceinline__ {type} hidden_{bits}({type} x) {{\n"
    f'  asm("xor.b{bits} %0, %1, %2;" : "={kind}"(x) : "{kind}"(x), "{kind}"(({type})unknown_zero));\n'
    "  return x;\n"
    "}\n"
    f"#define i{bits}(...) (::hidden_{bits}(__VA_ARGS__))\n"
    for bits, type, kind in ((16, "short", "h"), (32, "int", "r"), (64, "long long", "l"))
)


def is_at_risk(ptx: str) -> bool:
    if any(opcode in ptx for opcode in _UNSAFE):
        return True
    if not (negated := set(_NEGATION.findall(ptx))):
        return False
    copies = _COPY.findall(ptx)
    while more := {to for to, source in copies if source in negated} - negated:
        negated |= more
    return any(negated.intersection(pair) for pair in _EXTREME.findall(ptx))


def with_origins_hidden(source: str) -> str:
    """Each integer that is read as signed passes through an instruction that NVRTC cannot see through."""
    return f"{_HIDING}#line 1\n{source}"
