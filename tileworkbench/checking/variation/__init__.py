"""Makes other inputs from the user's own and runs an op on them, for `verify` and `check_awkward`."""
