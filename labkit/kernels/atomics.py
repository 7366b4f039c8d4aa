"""What atomics can build: a new operation from compare-and-swap, and a hand-over between blocks."""

from __future__ import annotations

from numba import cuda, float32

from labkit.kernels.cuda_c import twin
from labkit.kernels.ladder import Array


@cuda.jit
def multiply_all(factors: Array, product: Array) -> None:
    """Multiplies product[0] by every factor."""
    i = cuda.grid(1)
    if i < factors.size:
        guess = 1
        while True:
            new = guess * factors[i]
            found = cuda.atomic.cas(product, 0, guess, new)
            if found == guess:
                break
            guess = found


@cuda.jit
def sum_in_order(values: Array, parts: Array, tickets: Array, total: Array) -> None:
    """`parts` has an item for each thread. tickets[0] starts at 0."""
    me, threads = cuda.grid(1), cuda.gridsize(1)
    mine = float32(0)
    for i in range(me, values.size, threads):
        mine += values[i]
    parts[me] = mine
    cuda.threadfence()  # My part, then my ticket.
    if cuda.atomic.add(tickets, 0, 1) == threads - 1:
        cuda.threadfence()  # The last ticket, then the parts.
        everything = float32(0)
        for other in range(threads):
            everything += parts[other]
        total[0] = everything


twin(multiply_all, "atomics.cu")
twin(sum_in_order, "atomics.cu")
