from tests.small_kernels import device, kernels, randn  # noqa: F401
