"""Reads a cubin's line table with NVIDIA's own tool, as Nsight Compute would."""

import re
import tempfile
from pathlib import Path

from tileworkbench import toolchain
from tileworkbench.toolchain import process


def places_for_a_profiler(cubin):
    """The file and line of the first instruction with each mnemonic."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cubin").write_bytes(cubin)
        listing = process.run([toolchain.find_program("nvdisasm"), "-c", "-g", "cubin"], cwd=folder)
    places, place = {}, None
    for file, line, mnemonic in re.findall(r'File "(.*)", line (\d+)|\*/\s+(?:@\S+ )?([A-Z][\w.]*)', listing):
        if file:
            place = file, int(line)
        else:
            places.setdefault(mnemonic, place)
    return places
