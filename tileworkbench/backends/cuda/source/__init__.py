"""Prints thread IR as CUDA C++ that needs no headers."""
