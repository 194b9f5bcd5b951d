"""Launches that XLA makes from inside a compiled JAX program."""
