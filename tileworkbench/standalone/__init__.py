"""What a shipped op needs at run time: stored settings, torch's glue, and a launcher for ready cubins.

`tileworkbench export` copies this folder into each package that it writes, so these files import only one
another, torch and cuda-bindings.
"""
