"""Running one block of a launch again, to see how a thread came by a value."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np

from labkit.vgpu.host.run import EngineRun
from labkit.vgpu.host.threads import Thread
from labkit.vgpu.plan import LaunchPlan
from labkit.vgpu.ptx.syntax import Instruction, Register

#: An explanation is worth a fraction of a second, and no more.
_MOST_PAUSES = 20_000
_BUDGET = 2_000_000
_IN_ORDER = np.zeros(1, np.int64)


def steps_of(
    plan: LaunchPlan, thread: int, watched: Collection[Instruction]
) -> Iterator[tuple[Instruction, Callable[[Register], int]]]:
    """Each watched instruction that the thread is about to run, with a function that reads its registers.

    It is a dry run, from memory as it is now, so it changes nothing and may differ from the launch itself.
    """
    program = plan.kernel.debug_program
    instructions = program.instructions
    rows = {item: function.rows for function in program.functions for item in function.function.instructions}
    pcs = [pc for pc, item in enumerate(instructions) if item in watched and item is not instructions[pc - 1]]
    block, number = divmod(thread, 1 << plan.block_shift)
    run = EngineRun(replace(plan, budget=_BUDGET, keep=0, models_caches=False), program, dry=True)
    with contextlib.closing(run):
        schedule = run.launch.schedule
        schedule.order, schedule.order_length = _IN_ORDER.ctypes.data, 1
        schedule.started, schedule.end = block, block + 1
        run.launch.block_count = schedule.end
        run.set_breakpoints(pcs, block)
        for _ in range(_MOST_PAUSES):
            run.advance(lambda fraction: None)
            if run.has_ended:
                return
            if number not in run.paused_threads():
                continue
            item, paused = instructions[run.launch.pause.pc], run.thread(number)

            def read(register: Register, item: Instruction = item, paused: Thread = paused) -> int:
                row = rows[item].get(register.name)
                return paused.register(row.offset) % 2**row.bits if row else 0

            if not item.guard or bool(read(item.guard)) != item.guard.negated:
                yield item, read
