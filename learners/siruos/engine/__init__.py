"""Compiled kernels over flat arrays."""
