"""The process in which NVRTC compiles. It is a script that imports little, so that it starts quickly.

Its argument is the library's path. It answers each pickled request on standard input with a pickled answer.
"""

import ctypes
import os
import pickle
import sys


def compile(nvrtc: ctypes.CDLL, code: bytes, file: bytes, flags: list[bytes]) -> tuple[int, list[bytes]]:
    """NVRTC's status; then its log and, after a success, the PTX and the cubin."""
    program = ctypes.c_void_p()

    def read(part: str) -> bytes:
        size = ctypes.c_size_t()
        nvrtc[f"nvrtcGet{part}Size"](program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        nvrtc[f"nvrtcGet{part}"](program, buffer)
        return buffer.raw

    status = nvrtc.nvrtcCreateProgram(ctypes.byref(program), code, file, 0, None, None)
    status = status or nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
    parts = [read(part) for part in (["ProgramLog"] if status else ["ProgramLog", "PTX", "CUBIN"])]
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return status, parts


def serve(path: str) -> None:
    requests, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the library prints must not mix with the answers
    nvrtc = ctypes.CDLL(path)
    while requests.peek(1):
        pickle.dump(compile(nvrtc, *pickle.load(requests)), answers)
        answers.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
