"""The types and helpers that a kernel needs: those of `prelude.cuh`, and one for each PTX instruction."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

_NAME = re.compile(r"[A-Za-z_]\w*")
_NOT_CODE = re.compile(r'//.*|"(?:\\.|[^"\\])*"')
_CONSTRAINTS = {"float": "f", "double": "d", "u16": "h", "u32": "r", "u64": "l", "f16": "h", "bf16": "h"}


def names_in(code: str) -> set[str]:
    return set(_NAME.findall(_NOT_CODE.sub("", code)))


@cache
def paragraphs() -> dict[frozenset[str], str]:
    """By the names that each defines."""
    _, *parts = Path(__file__).with_name("prelude.cuh").read_text().split("\n//: ")
    return {frozenset(names.split()): text.strip() for names, _, text in (p.partition("\n") for p in parts)}


def _bound(type: str, name: str, way: str = "") -> str:
    member = ".bits" * type.endswith("f16")
    return f'"{way}{_CONSTRAINTS.get(type, "l")}"({name}{member})'


class Prelude:
    def __init__(self) -> None:
        self._helpers: dict[str, str] = {}

    def define(self, name: str, text: str) -> str:
        self._helpers.setdefault(name, text)
        return name

    def instruction(self, opcode: str, result: str | None, operands: Sequence[str], form: str = "") -> str:
        """The name of a function that runs one PTX instruction. Give a `form` for one that touches memory."""
        name, letters = "ptx_" + re.sub(r"\W+", "_", opcode), "abc"[: len(operands)]
        params = ", ".join(f"{type} {letter}" for type, letter in zip(operands, letters))
        places = form or ", ".join(f"%{k}" for k in range(len(operands) + 1))
        output, inputs = _bound(result, "x", "=") if result else "", ", ".join(map(_bound, operands, letters))
        clobber = ' : "memory"' * bool(form)
        statement = f'asm{" volatile" * bool(form)}("{opcode} {places};" : {output} : {inputs}{clobber});'
        body = f"{result} x; {statement} return x;" if result else statement
        return self.define(name, f"INLINE {result or 'void'} {name}({params}) {{\n  {body}\n}}")

    def lines(self, kernel: Iterable[str]) -> list[str]:
        """All that the kernel's lines use, directly or not."""
        texts = list(self._helpers.values())
        used = names_in("\n".join([*kernel, *texts]))
        for names, text in reversed(paragraphs().items()):
            if names & used:
                texts.insert(0, text)
                used |= names_in(text)
        return "".join(f"{text}\n" for text in texts).splitlines()
