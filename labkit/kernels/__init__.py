"""The lessons' kernels, one module a topic."""
