"""What to tell a student about a launch that ended early."""

from __future__ import annotations

import re

from labkit.core.findings import Finding, Kind, Location
from labkit.vgpu.explain.fault import as_sentence, dependences_at, name_thread
from labkit.vgpu.explain.spelling import SPELLINGS
from labkit.vgpu.explain.waits import Wait, lines_around, loop_tests, plain_waits
from labkit.vgpu.host.run import EngineRun, Stop
from labkit.vgpu.isa.program import Program
from labkit.vgpu.ptx.syntax import Instruction

_LOOP = re.compile(r"\b(while|for|do)\b")


def wait_at(run: EngineRun, stop: Stop) -> Wait | None:
    """The wait on a plain load in which the launch ran away."""
    if stop.reason != "runaway":
        return None
    stuck = _instruction_at(run.program, stop.pc)
    waits = plain_waits(dependences_at(run.program, stop.pc), run.plan.kernel.image)
    return next((wait for wait in waits if stuck in wait.loop), None)


def _instruction_at(program: Program, pc: int) -> Instruction:
    """A jump that the lowering added has no line. Take its target, or the branch into an empty loop."""
    instructions, targets = program.instructions, program.code["target"].tolist()

    def jumps_from(at: int) -> list[int]:
        path = [at]
        while at < len(instructions) and not instructions[at].opcode and (at := targets[at]) not in path:
            path.append(at)
        return path

    path = jumps_from(pc)
    entries = (
        item
        for at, item in enumerate(instructions)
        if item.opcode == "bra" and path[-1] in (*jumps_from(targets[at]), *jumps_from(at + 1))
    )
    last = instructions[path[-1]]
    return last if last.opcode else next(entries, last)


def _loop_line(run: EngineRun, stop: Stop, location: Location) -> Location:
    """The compiler gives some of a loop's instructions a line above every loop. Then take the loop's test."""
    above, _ = lines_around(run.plan.kernel.image, location)
    if not above and location not in run.plan.kernel.image.source[:1]:
        return location
    if any(_LOOP.search(line.text) for line in (*above, location)):
        return location
    stuck = _instruction_at(run.program, stop.pc)
    code = dependences_at(run.program, stop.pc)
    loops = [loop for loop in code.flow.loops if any(stuck in item.all_instructions for item in loop.blocks)]
    tests = loop_tests(code, loops[-1]) if loops else []
    return run.plan.kernel.image.location(tests[0].origin) if tests else location


def explain_stop(run: EngineRun, stop: Stop) -> Finding:
    plan, program = run.plan, run.program
    who = as_sentence(name_thread(plan, stop.thread))
    if wait := wait_at(run, stop):
        message = (
            f"{who} waits in this loop for ever, so the launch was stopped. Nothing tells the compiler that "
            "another thread may change the flag, so it need read the flag only once."
        )
        image = plan.kernel.image
        fix = SPELLINGS[image.language].fresh_read
        return Finding("runaway", "error", message, fix, wait.line, kernel=image.name)
    explanations: dict[str, tuple[Kind, str, str]] = {
        "runaway": (
            "runaway",
            f"{who} is still going round this loop after {plan.budget:,} warp instructions "
            "in which no block finished and no loop got further through an array, "
            "so the launch was stopped.",
            "Check that the loop's condition can change and that no thread waits for one that cannot run; "
            "if the work is really this long, raise LABKIT_BUDGET.",
        ),
        "assert": (
            "launch",
            f"{who} fails the assertion `{stop.text}`, which ends the launch.",
            "Find out why it is false.",
        ),
        "trap": (
            "launch",
            f"{who} traps, which ends the launch.",
            "Look for a failed check, a bad function pointer, or an atomic on a thread's own variable.",
        ),
        "crashed": (
            "out-of-bounds",
            f"{who} returns from a function whose return address has been overwritten.",
            "Keep the indices of local arrays within their lengths.",
        ),
        "unsupported": (
            "unsupported",
            f"The virtual GPU cannot execute `{stop.text}`, so the launch was stopped.",
            "Write this line another way, or run the kernel on a real GPU.",
        ),
        "memory": (
            "unsupported",
            "This computer has too little memory to run and check the launch on the virtual GPU.",
            "Use a smaller input or smaller local arrays. The checks may take half of the computer's memory, "
            "or LABKIT_MEMORY_MB megabytes if that is more.",
        ),
    }
    kind, message, fix = explanations[stop.reason]
    origin = program.sites[program.code["site"][stop.pc]].origin or _instruction_at(program, stop.pc).origin
    location = plan.location if stop.reason == "memory" else plan.kernel.image.location(origin)
    if stop.reason == "runaway":
        location = _loop_line(run, stop, location)
    return Finding(kind, "error", message, fix, location, kernel=plan.kernel.image.name)
