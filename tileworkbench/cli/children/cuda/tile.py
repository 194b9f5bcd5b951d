"""What `import cuda.tile` finds in a process that a script under `tileworkbench run` has spawned."""

from tileworkbench.tile.alias import install

install()
