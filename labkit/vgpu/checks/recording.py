"""Keeping a launch's first requests, and the steps of block 0, for pictures."""

import numpy as np

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.isa.micro_op import ROW_BYTES
from labkit.vgpu.isa.record import Record, dtype_of, record
from labkit.vgpu.state.native import copy_bytes, inlined, table_of
from labkit.vgpu.state.records import Block, Launch, Region, Warp


@record
class RequestRecord(Record):
    """One warp's access to one region."""

    pc: int
    thread: int
    lanes: int
    space: int
    region: int
    cost: int


@record
class StepRecord(Record):
    pc: int
    warp: int
    lanes: int


@record
class State(Record):
    capacity: int
    step_count: int
    steps: int
    request_count: int
    requests: int
    #: A row for each request.
    addresses: int


_request_at, _step_at = table_of(RequestRecord), table_of(StepRecord)


def _tables(capacity: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    requests, steps = (np.empty(capacity, dtype_of(kind)) for kind in (RequestRecord, StepRecord))
    return requests, np.empty((capacity, WARP_SIZE), np.int64), steps


_NO_TABLES = _tables(0)


class Recording:
    def __init__(self, state: State, capacity: int) -> None:
        self._state = state
        self._requests, self._addresses, self._steps = _tables(capacity) if capacity else _NO_TABLES
        if capacity:
            state.capacity, state.steps = capacity, self._steps.ctypes.data
            state.requests, state.addresses = self._requests.ctypes.data, self._addresses.ctypes.data

    @property
    def is_full(self) -> bool:
        return self._state.request_count == self._state.capacity

    @property
    def requests(self) -> np.ndarray:
        return self._requests[: self._state.request_count]

    @property
    def addresses(self) -> np.ndarray:
        return self._addresses[: self._state.request_count]

    @property
    def steps(self) -> np.ndarray:
        return self._steps[: self._state.step_count]


@inlined
def wants_steps(state: State, block: Block) -> bool:
    return state.step_count < state.capacity and block.number == 0


@inlined
def on_issue(state: State, block: Block, warp: Warp, pc: int, lanes: int) -> None:
    if wants_steps(state, block):
        step = _step_at(state.steps, state.step_count)
        step.pc, step.warp, step.lanes = pc, warp.index, lanes
        state.step_count += 1


@inlined
def wants_requests(state: State) -> bool:
    return state.request_count < state.capacity


@inlined
def on_request(
    state: State, launch: Launch, warp: Warp, pc: int, region: Region, lanes: int, cost: int
) -> None:
    if wants_requests(state):
        request = _request_at(state.requests, state.request_count)
        request.pc, request.thread, request.lanes = pc, warp.thread, lanes
        request.space, request.region, request.cost = region.space, region.number, cost
        copy_bytes(state.addresses + state.request_count * ROW_BYTES, launch.addresses, ROW_BYTES)
        state.request_count += 1
