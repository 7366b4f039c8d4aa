"""The engine's instruction set, and its other numbered things."""

from enum import IntEnum, auto

WARP_SIZE = 32
ALL_LANES = 2**WARP_SIZE - 1
#: A register is a row of one 64-bit word a lane.
ROW_BYTES = 8 * WARP_SIZE

# Each allocation and each shared array sits in the middle of a wide territory of its own,
# so a stray index never lands in a neighbour. Addresses below LOCAL_WINDOW are the host's.
LOCAL_WINDOW = 2**48
SHARED_WINDOW = LOCAL_WINDOW + 2**32
DEVICE_WINDOW = LOCAL_WINDOW + 2**40
SHARED_TERRITORY_BITS = 24
DEVICE_TERRITORY_BITS = 36
#: Where a thread's stack starts, within the local window.
STACK_START = 2**31


class Op(IntEnum):
    # Computed for the whole warp at once.
    EXTEND = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY_ADD = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    COMPARE = auto()
    SELECT = auto()
    FMA32 = auto()
    FMA64 = auto()
    # Integers, lane by lane.
    DIVIDE = auto()
    REMAINDER = auto()
    MULTIPLY_HIGH = auto()
    COUNT_ONES = auto()
    BIT_LENGTH = auto()
    REVERSE_BITS = auto()
    EXTRACT_BITS = auto()
    INSERT_BITS = auto()
    PERMUTE_BYTES = auto()
    # Floats, lane by lane.
    FLOAT_COMPARE = auto()
    FLOAT_TO_INTEGER = auto()
    INTEGER_TO_FLOAT = auto()
    CONVERT = auto()
    ROUND = auto()
    FMA16 = auto()
    FLOAT_DIVIDE = auto()
    FLOAT_MINIMUM = auto()
    FLOAT_MAXIMUM = auto()
    SQRT = auto()
    RSQRT = auto()
    EXP2 = auto()
    LOG2 = auto()
    SIN = auto()
    COS = auto()
    TANH = auto()
    # Memory.
    LOAD = auto()
    STORE = auto()
    ATOMIC = auto()
    # Everything else.
    BRANCH = auto()
    CHECK_INDEX = auto()
    NOTHING = auto()
    ACTIVE_LANES = auto()
    CLOCK = auto()
    BARRIER_VOTES = auto()
    FENCE = auto()
    # These take lanes out of the running group.
    EXIT = auto()
    RETURN = auto()
    COLLECTIVE = auto()
    BARRIER = auto()
    GRID_BARRIER = auto()
    CALL_HOST = auto()


class Fixed(IntEnum):
    """The first rows of every warp's registers."""

    DISCARD = 0
    STACK_POINTER = auto()
    CARRY = auto()
    THREAD_X = auto()
    THREAD_Y = auto()
    THREAD_Z = auto()
    BLOCK_X = auto()
    BLOCK_Y = auto()
    BLOCK_Z = auto()
    LANE = auto()
    WARP = auto()
    MULTIPROCESSOR = auto()


class Relation(IntEnum):
    """Bits of a comparison's mode: the outcomes for which it is true."""

    LESS = 1
    EQUAL = 2
    GREATER = 4
    UNORDERED = 8


class Format(IntEnum):
    F32 = 0
    F64 = auto()
    F16 = auto()
    BF16 = auto()


class Rounding(IntEnum):
    """Numbered as LLVM numbers them."""

    TOWARD_ZERO = 0
    NEAREST = 1
    UP = 2
    DOWN = 3


class Combine(IntEnum):
    """What an atomic, or a reduction over a warp, does with two values."""

    ADD = auto()
    MIN = auto()
    MAX = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    EXCH = auto()
    CAS = auto()
    INC = auto()
    DEC = auto()
    FLOAT_ADD = auto()


class Collective(IntEnum):
    SYNC = auto()
    UP = auto()
    DOWN = auto()
    BFLY = auto()
    IDX = auto()
    ALL = auto()
    ANY = auto()
    UNI = auto()
    BALLOT = auto()
    MATCH_ANY = auto()
    MATCH_ALL = auto()
    REDUCE = auto()


class HostCall(IntEnum):
    PRINT = auto()
    ASSERT = auto()
    TRAP = auto()
    UNSUPPORTED = auto()


class Space(IntEnum):
    #: The territory belongs to nothing.
    NOWHERE = 0
    GLOBAL = auto()
    SHARED = auto()
    LOCAL = auto()
    CONSTANT = auto()
    PARAMETER = auto()


class Role(IntEnum):
    """What a load or store is for."""

    DATA = 0
    #: A flag or lock, which orders threads and cannot race with an atomic.
    SIGNAL = auto()
    #: The engine's own use of the stack, for calls.
    FRAME = auto()


class Problem(IntEnum):
    OUTSIDE = auto()
    MISALIGNED = auto()
    FREED = auto()
    READ_ONLY = auto()
    STACK_OVERFLOW = auto()
    INDEX_OUTSIDE = auto()
    INDEX_NEGATIVE = auto()
    UNWRITTEN = auto()
    RACE = auto()
    BARRIER_SKIPPED = auto()
    BARRIER_MISMATCH = auto()
    COLLECTIVE_INCOMPLETE = auto()
    NOT_IN_MASK = auto()
    ABSENT_LANE = auto()
    RACES_UNCHECKED = auto()


class Status(IntEnum):
    RUNNING = 0
    FINISHED = auto()
    #: Python gets a turn, for Ctrl-C, progress and the budget.
    PAUSED = auto()
    HOST_CALL = auto()
    CRASHED = auto()
    OUT_OF_MEMORY = auto()


class Tally(IntEnum):
    """What is counted for each instruction."""

    ISSUED = 0
    LANES = auto()
    DIVERGED = auto()
    GLOBAL_REQUESTS = auto()
    GLOBAL_SECTORS = auto()
    GLOBAL_BYTES = auto()
    SHARED_REQUESTS = auto()
    SHARED_WAVEFRONTS = auto()
    LOCAL_REQUESTS = auto()
    CONSTANT_REQUESTS = auto()
    CONSTANT_REPLAYS = auto()
    ATOMIC_CONFLICTS = auto()


TALLIES = len(Tally)
