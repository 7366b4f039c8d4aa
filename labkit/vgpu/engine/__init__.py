"""The machine itself, compiled by Numba. Start reading at scheduler.py, then warp.py.

The code works on records and raw addresses, as C would. Every address that a kernel computes is
checked in access.py before it is used.
"""
