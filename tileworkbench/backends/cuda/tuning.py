import os


def knob(name: str, default: int) -> int:
    return int(os.environ.get(f"TW_{name}", default))
