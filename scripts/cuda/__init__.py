"""Checks of the CUDA backend, with a GPU and without one."""
