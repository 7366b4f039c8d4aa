"""The virtual GPU: PTX, a launch and memory go in, and a Trace comes out.

`ptx` reads the compiler's output, `translate` turns it into the few instructions of `engine`, and
`launch` runs those and explains what went wrong. docs/virtual-gpu.md says how it differs from a real one.
"""
