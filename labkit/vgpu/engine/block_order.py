"""The order in which blocks start: what `np.random.default_rng(seed).permutation` gives.

NumPy takes a tenth of a small launch's time to seed a generator, and may change its streams in a release.
So this follows its steps: a SeedSequence, PCG64, and a Fisher-Yates shuffle that rejects masked draws.
"""

from labkit.vgpu.isa.record import Record, record
from labkit.vgpu.state.native import (
    Pointer,
    bit_length,
    compiled,
    inlined,
    shift_in_zeros,
    table_of,
    uint32s,
    unsigned_high_product,
    unsigned_less,
    words,
)
from labkit.vgpu.state.records import Launch, allocate

_LOW = 2**32 - 1
_POOL = 4
#: The first key and the factor of the hash with which the pool is filled, and of that with which it is read.
_FILL, _FILL_FACTOR, _READ, _READ_FACTOR = 0x43B0D7E5, 0x931E8875, 0x8B51F9DD, 0x58F38DED
_MIX_OLD, _MIX_NEW = 0xCA01F9DD, 0x4973F715
_FACTOR_HIGH, _FACTOR_LOW = 0x2360ED051FC65DA4, 0x4385DF649FCCF645


@record
class Generator(Record):
    #: Two numbers of 128 bits: the state, and what each step adds.
    high: int
    low: int
    step_high: int
    step_low: int
    #: The half of the last output that is left, or -1.
    spare: int
    key: int


_generator_at = table_of(Generator)


@compiled
def shuffle(launch: Launch) -> bool:
    """Fill in `schedule.order`. False if there is no memory. The launch's rows are the working space."""
    schedule, generator = launch.schedule, _generator_at(launch.results, 0)
    wave, remainder = schedule.order_length, launch.block_count % schedule.order_length
    schedule.order = allocate(launch, 8 * (wave + remainder))
    if schedule.order:
        _seed(generator, schedule.seed, schedule.seed_length, launch.addresses)
        _permute(generator, words(schedule.order), wave)
        _permute(generator, words(schedule.order + 8 * wave), remainder)
    return schedule.order != 0


@inlined
def _seed(generator: Generator, seed: int, length: int, space: int) -> None:
    pool, given, state = uint32s(space), uint32s(seed), space + 4 * _POOL
    generator.key = _FILL
    for at in range(_POOL):
        pool[at] = _hashed(generator, given[at] if at < length else 0, _FILL_FACTOR)
    for source in range(max(length, _POOL)):
        for at in range(_POOL):
            if at != source:
                new = _hashed(generator, pool[source] if source < _POOL else given[source], _FILL_FACTOR)
                pool[at] = _folded(_MIX_OLD * pool[at] - _MIX_NEW * new)
    generator.key = _READ
    for at in range(2 * _POOL):
        uint32s(state)[at] = _hashed(generator, pool[at % _POOL], _READ_FACTOR)
    generator.step_high = words(state)[2] << 1 | shift_in_zeros(words(state)[3], 63)
    generator.step_low, generator.spare = words(state)[3] << 1 | 1, -1
    _step(generator, words(state)[0], words(state)[1])
    _advance(generator)


@inlined
def _hashed(generator: Generator, value: int, factor: int) -> int:
    key = generator.key
    generator.key = key * factor & _LOW
    return _folded((value ^ key) * generator.key)


@inlined
def _folded(value: int) -> int:
    return (value & _LOW) ^ (value & _LOW) >> 16


@inlined
def _step(generator: Generator, high: int, low: int) -> None:
    """The state becomes this number plus the step."""
    generator.low = low + generator.step_low
    generator.high = high + generator.step_high + unsigned_less(generator.low, low)


@inlined
def _advance(generator: Generator) -> None:
    high, low = generator.high, generator.low
    carried = unsigned_high_product(low, _FACTOR_LOW)
    _step(generator, high * _FACTOR_LOW + low * _FACTOR_HIGH + carried, low * _FACTOR_LOW)


@inlined
def _draw(generator: Generator) -> int:
    """32 bits."""
    spare, generator.spare = generator.spare, -1
    if spare >= 0:
        return spare
    _advance(generator)
    bits, turn = generator.high ^ generator.low, shift_in_zeros(generator.high, 58)
    output = shift_in_zeros(bits, turn) | bits << (-turn & 63)
    generator.spare = shift_in_zeros(output, 32)
    return output & _LOW


@compiled
def _permute(generator: Generator, order: Pointer, length: int) -> None:
    for at in range(length):
        order[at] = at
    for last in range(length - 1, 0, -1):
        other = length
        while other > last:
            other = _draw(generator) & ~(-1 << bit_length(last))
        order[last], order[other] = order[other], order[last]
