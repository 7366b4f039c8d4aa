"""What one submission may use. docs/instructors.md lists the same figures."""

from __future__ import annotations

from dataclasses import dataclass

MB = 2**20

# While it is read.
FILE_BYTES = 32 * MB
SUBMISSION_BYTES = 64 * MB
FILES = 2000
ZIP_DEPTH = 3
CODE_CHARACTERS = 200_000
#: Of one answer, where a notebook defines it more than once.
VERSIONS = 4

# While it runs.
PROCESSES = 32
THREADS = 256
SCRATCH_BYTES = 128 * MB
#: What one exercise may hand to the grader: PTX, or a host function's results.
EVIDENCE_BYTES = 64 * MB
#: Of each message or printout that is kept for the feedback page.
TEXT_CHARACTERS = 10_000
FEEDBACK_BYTES = 2 * MB
#: A busy machine must not cost points, so the clock allows this many times the processor time.
CLOCK_FACTOR = 4


@dataclass(frozen=True)
class Limits:
    #: Processor time for each exercise, in the student's process and again in the grader's.
    seconds: float = 30
    memory_bytes: int = 2048 * MB
