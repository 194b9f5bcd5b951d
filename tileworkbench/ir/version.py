"""Versions of the Tile IR bytecode."""

from __future__ import annotations

from enum import IntEnum


class Version(IntEnum):
    V13_1 = 1
    V13_2 = 2
    V13_3 = 3
    V13_4 = 4
    V13_5 = 5

    @classmethod
    def parse(cls, text: str | Version) -> Version:
        for version in cls:
            if str(version) == str(text):
                return version
        raise ValueError(f"Unknown bytecode version {text!r}: choose one of {', '.join(map(str, cls))}")

    def __str__(self) -> str:
        return f"13.{self.value}"
