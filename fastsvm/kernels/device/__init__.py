"""Kernel values on a GPU, in array-API calls. Selection and SMO stay on the host. docs/gpu.md has the design."""
