"""Setting the engine up for one program, and running it to the end."""

from __future__ import annotations

import ctypes
import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np
import psutil

from labkit import boards
from labkit.vgpu import printf
from labkit.vgpu.engine import entry, records
from labkit.vgpu.engine.codes import (
    LOCAL_WINDOW,
    ROW_BYTES,
    SHARED_WINDOW,
    STACK_START,
    TALLIES,
    WARP_SIZE,
    HostCall,
    Space,
    Status,
)
from labkit.vgpu.engine.native import dtype_of
from labkit.vgpu.engine.races import CELL_WORDS, CELL_WORDS_WITH_ATOMICS
from labkit.vgpu.memory import REGION, device_address
from labkit.vgpu.program import Late, Program
from labkit.vgpu.request import LaunchRequest
from labkit.vgpu.translate.assembler import as_word

_LAUNCH, _BLOCK, _FAULT = dtype_of(records.Launch), dtype_of(records.Block), dtype_of(records.Fault)
_REQUEST, _STEP = dtype_of(records.Request), dtype_of(records.Step)

#: Warp instructions between two turns of Python's: well under a second, even for the slowest.
_SLICE = 200_000
#: Blocks are shuffled within waves of this many. A real GPU also starts them roughly in order.
_LONGEST_WAVE = 256
#: Blocks that take turns in a kernel with a plain `+=`, so that they lose each other's updates.
_OVERLAPPING_BLOCKS = 4
_MOST_FAULTS = 256
_CACHE_LINE = 64
#: A real GPU's printf buffer has the same size.
OUTPUT_LIMIT = 2**20


Reason = Literal["runaway", "assert", "trap", "unsupported", "crashed", "memory"]


@dataclass(frozen=True)
class Stop:
    """Why a launch ended early, and where."""

    reason: Reason
    pc: int
    thread: int
    text: str = ""


def resident_limit(request: LaunchRequest) -> int:
    """How many blocks the board holds at once."""
    fit = boards.occupancy(
        request.board, request.threads_per_block, request.kernel.registers, request.shared_bytes
    )
    return fit.blocks_per_multiprocessor * request.board.multiprocessors


@functools.cache
def _working_memory() -> int:
    """What the engine may take for registers and for the race detector."""
    return psutil.virtual_memory().total // 2


@functools.lru_cache(maxsize=1)
def _shuffled(seed: tuple[int, ...], wave: int, remainder: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    return np.concatenate([random.permutation(wave), random.permutation(remainder)])


def _address(array: np.ndarray) -> int:
    return array.ctypes.data


def _aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line, since the engine moves whole rows with vector instructions."""
    room = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
    copy = room[-_address(room) % _CACHE_LINE :][: array.nbytes].view(array.dtype)
    copy[:] = array
    return copy


class Machine:
    def __init__(self, request: LaunchRequest, program: Program, dry: bool = False) -> None:
        """A dry run counts, and leaves no other mark."""
        self.request, self.program, self.dry = request, program, dry
        self.memory = request.kernel.module.memory
        self.output: list[str] = []
        self.output_length = 0
        self.stop: Stop | None = None
        self.tallies = np.zeros((len(program.code), TALLIES), np.int64)
        self._state = np.zeros(1, _LAUNCH)
        self._faults = np.zeros(_MOST_FAULTS, _FAULT)
        self._counts = dry or not request.needs_dry_run
        keep = request.keep if self._counts else 0
        self._requests, self._steps = np.empty(keep, _REQUEST), np.empty(keep, _STEP)
        self._addresses = np.empty((keep, WARP_SIZE), np.int64)
        # The engine holds raw addresses of these, and of the allocations, which may be freed meanwhile.
        self._pinned: list[object] = [(item.data, item.written) for item in self.memory.allocations]
        fields = (
            self._memory_fields() | self._program_fields() | self._grid_fields() | self._checking_fields()
        )
        self._state[0] = tuple(fields.get(name, 0) for name in _LAUNCH.names or ())
        self.state = self._state[0]

    def _pin(self, array: np.ndarray) -> int:
        self._pinned.append(array)
        return _address(array)

    def _memory_fields(self) -> dict[str, int]:
        request, program = self.request, self.program
        self.parameters = np.zeros(sum(program.parameters[-1]) + 8 if program.parameters else 8, np.uint8)
        for (offset, size), value in zip(program.parameters, request.parameters, strict=True):
            self.parameters.data[offset : offset + size] = value[:size].ljust(size, b"\0")
        # Two regions last for this launch only: the parameters, and the counter behind C's `grid.sync()`.
        self.regions = self.memory.regions(spare=2)
        first_spare = len(self.regions) - 2
        spare = [(Space.PARAMETER, self.parameters[:-8]), (Space.GLOBAL, np.zeros(8, np.uint8))]
        for number, (space, data) in enumerate(spare, first_spare):
            self.regions[number] = _region(space, number, device_address(number), data.size, self._pin(data))
        workspace = device_address(first_spare + 1) if request.cooperative else 0
        self._launch_values = {
            "parameters": device_address(first_spare),
            **dict(zip(("%ntid.x", "%ntid.y", "%ntid.z"), request.block, strict=True)),
            **dict(zip(("%nctaid.x", "%nctaid.y", "%nctaid.z"), request.grid, strict=True)),
            "%dynamic_smem_size": request.dynamic_shared_bytes,
            "%total_smem_size": request.shared_bytes,
            "%nsmid": request.board.multiprocessors,
            "%nwarpid": request.board.max_threads_per_multiprocessor // WARP_SIZE,
            "%envreg1": workspace >> 32,
            "%envreg2": workspace % 2**32,
        }
        self._watch_written_regions()

        shared = []
        for number, array in enumerate(program.shared_arrays):
            size = request.dynamic_shared_bytes if array.size is None else array.size
            shared.append(_region(Space.SHARED, number, SHARED_WINDOW + array.address, size, 0, watched=1))
        scratch = _aligned(np.zeros(records.SCRATCH_BYTES, np.uint8))
        stack = _region(Space.LOCAL, 0, LOCAL_WINDOW + STACK_START, program.stack_bytes, 0)
        scratch[records.STACK_REGION :][: REGION.itemsize].view(REGION)[0] = stack
        on_host = np.array([item.number for item in self.memory.host_allocations], np.int64)
        return {
            "regions": _address(self.regions),
            "region_count": len(self.regions),
            "host_regions": self._pin(on_host),
            "host_region_count": len(on_host),
            "shared_layout": self._pin(np.array(shared, REGION)),
            "shared_count": len(shared),
            "scratch": self._pin(scratch),
            "memory_left": _working_memory(),
        }

    def _value(self, constant: Late) -> int:
        if constant.source == "parameter":
            return int.from_bytes(self.parameters.data[constant.offset :][:8], "little", signed=True)
        if constant.source == "launch":
            return self._launch_values[constant.name] + constant.offset
        variable = self.request.kernel.module.variables.get(constant.name)
        return variable.address + constant.offset if variable else 0

    def _watch_written_regions(self) -> None:
        """A read can race only in memory that the kernel writes, so only there is it remembered."""
        for bases in set(map(frozenset, self.program.store_bases)):
            found = [allocation for base in bases if (allocation := self.memory.find(self._value(base)))]
            self.regions["watched"][[allocation.number for allocation in found] or slice(None)] = 1

    def _program_fields(self) -> dict[str, int]:
        program = self.program
        values = [item if isinstance(item, int) else as_word(self._value(item)) for item in program.constants]
        constants = _aligned(np.repeat(np.array(values[::-1], np.int64), WARP_SIZE))
        return {
            "code": _address(program.code),
            "code_length": len(program.code),
            "entry": program.entry,
            "constants_end": self._pin(constants) + constants.nbytes,
            "register_bytes": program.register_count * ROW_BYTES,
            "stack_bytes": program.stack_bytes,
            "tallies": _address(self.tallies),
        }

    def _grid_fields(self) -> dict[str, int]:
        request, program, count = self.request, self.program, self.request.block_count
        limit = min(count, resident_limit(request) if program.waits else _LONGEST_WAVE)
        wave = min(limit, _LONGEST_WAVE)
        order = _shuffled(tuple(request.seed), wave, count % wave)
        return {
            "grid_x": request.grid[0],
            "grid_y": request.grid[1],
            "block_x": request.block[0],
            "block_y": request.block[1],
            "threads_per_block": request.threads_per_block,
            "warps_per_block": -(-request.threads_per_block // WARP_SIZE),
            "multiprocessors": request.board.multiprocessors,
            "block_count": count,
            "order": self._pin(order),
            "order_length": wave,
            "blocks": self._pin(np.zeros(limit, _BLOCK)),
            "resident_target": _OVERLAPPING_BLOCKS if program.has_updates else 1,
            "resident_limit": limit,
        }

    def _checking_fields(self) -> dict[str, int]:
        request, program = self.request, self.program
        site_bits, threads = len(program.sites).bit_length(), request.block_count << request.block_shift
        publishes = program.has_fences and program.has_atomics and not self.dry
        return {
            "dry": self.dry,
            "counts": self._counts,
            "silent": self.dry,
            "clock": 1,
            "grid_synchronised": 1,
            "site_bits": site_bits,
            "block_shift": request.block_shift,
            "clock_shift": site_bits + threads.bit_length(),
            "cell_words": CELL_WORDS_WITH_ATOMICS if program.has_atomics else CELL_WORDS,
            "published": self._pin(np.zeros(threads + request.block_count, np.int64)) if publishes else 0,
            "faults": _address(self._faults),
            "fault_capacity": len(self._faults),
            "requests": _address(self._requests),
            "request_addresses": _address(self._addresses),
            "request_capacity": len(self._requests),
            "steps": _address(self._steps),
            "step_capacity": len(self._steps),
        }

    def run(self) -> Machine:
        enter, state, request = entry.load(), self.state, self.request
        finished, deadline = 0, request.budget
        try:
            while not self.stop:
                state["status"], state["pause_at"] = Status.RUNNING, min(deadline, state["executed"] + _SLICE)
                enter(_address(self._state), False)
                if state["status"] == Status.FINISHED:
                    break
                if state["finished_blocks"] > finished:
                    finished, deadline = state["finished_blocks"], int(state["executed"]) + request.budget
                if state["status"] == Status.HOST_CALL:
                    self._serve_host_call()
                elif state["status"] != Status.PAUSED:
                    self._stop("crashed" if state["status"] == Status.CRASHED else "memory")
                if not self.stop and state["executed"] >= deadline:
                    self._stop("runaway")
                if request.on_progress:
                    passes = 2 if request.needs_dry_run else 1
                    request.on_progress(
                        (finished / request.block_count + (passes - 1) * (not self.dry)) / passes
                    )
        finally:
            enter(_address(self._state), True)
            self._pinned.clear()
        return self

    def _stop(self, reason: Reason, text: str = "") -> None:
        lanes = int(self.state["stop_lanes"])
        thread = int(self.state["stop_thread"]) + max(0, (lanes & -lanes).bit_length() - 1)
        self.stop = Stop(reason, int(self.state["stop_pc"]), thread, text)

    def _serve_host_call(self) -> None:
        state = self.state
        call = self.program.code[state["stop_pc"]]
        if call["mode"] == HostCall.UNSUPPORTED:
            return self._stop("unsupported", self.program.notes[state["stop_pc"]].ptx)
        if call["mode"] == HostCall.TRAP:
            return self._stop("trap")
        rows = (ctypes.string_at(int(state["stop_registers"] + call[name]), ROW_BYTES) for name in "ab")
        first, second = (np.frombuffer(row, np.int64).tolist() for row in rows)
        for lane in (lane for lane in range(WARP_SIZE) if state["stop_lanes"] >> lane & 1):
            read = functools.partial(self._read, lane)
            if call["mode"] == HostCall.ASSERT:
                return self._stop("assert", printf.read_string(read, first[lane]))
            self.output.append(printf.format_call(read, first[lane], second[lane]))
            self.output_length += len(self.output[-1]) or 1
        state["silent"] = self.output_length >= OUTPUT_LIMIT
        return None

    def _read(self, lane: int, address: int, size: int) -> bytes:
        """What a thread sees at a generic address, as far as that memory goes."""
        offset, stack_bytes = address - LOCAL_WINDOW - STACK_START, self.program.stack_bytes
        if 0 <= offset < stack_bytes:
            start = int(self.state["stop_stacks"]) + lane * stack_bytes + offset
            return ctypes.string_at(start, min(size, stack_bytes - offset))
        if allocation := self.memory.find(address):
            offset = address - allocation.address
            return allocation.data[offset : offset + size].tobytes() if offset >= 0 else b""
        block = ctypes.string_at(
            int(self.state["blocks"] + self.state["current"] * _BLOCK.itemsize), _BLOCK.itemsize
        )
        table = ctypes.string_at(
            int(np.frombuffer(block, _BLOCK)[0]["shared"]), int(self.state["shared_count"]) * REGION.itemsize
        )
        for region in np.frombuffer(table, REGION):
            if 0 <= (offset := address - int(region["address"])) < region["size"]:
                return ctypes.string_at(int(region["host"]) + offset, min(size, int(region["size"]) - offset))
        return b""

    @property
    def faults(self) -> np.ndarray:
        return self._faults[: self.state["fault_count"]]

    @property
    def recording(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The requests that were kept, their addresses, and the steps."""
        count = self.state["request_count"]
        return (
            self._requests[:count].copy(),
            self._addresses[:count].copy(),
            self._steps[: self.state["step_count"]].copy(),
        )


def _region(
    space: Space, number: int, address: int, size: int, host: int, watched: int = 0
) -> tuple[int, ...]:
    fields = {
        "space": space,
        "number": number,
        "address": address,
        "size": size,
        "host": host,
        "watched": watched,
    }
    return tuple(fields.get(name, 0) for name in REGION.names or ())
