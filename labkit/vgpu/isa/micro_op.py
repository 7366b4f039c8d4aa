"""How a micro-op is encoded: its operands, and the attributes that qualify its operation."""

from enum import IntEnum, auto

from labkit.core.trace import WARP_SIZE
from labkit.vgpu.isa.record import Record, record

ALL_LANES = 2**WARP_SIZE - 1
#: A register or a constant is a row of one 64-bit word a lane.
ROW_BYTES = 8 * WARP_SIZE
#: The words from one row of a `Tile` to the next.
TILE_PITCH = 32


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
    """The outcomes of a comparison, as bits."""

    LESS = 1
    EQUAL = 2
    GREATER = 4
    UNORDERED = 8


class Format(IntEnum):
    F32 = auto()
    F64 = auto()
    F16 = auto()
    BF16 = auto()


class Rounding(IntEnum):
    """The values are those of `llvm.set.rounding`."""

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


class Role(IntEnum):
    """What a load or store is for."""

    DATA = 0
    #: A flag or lock, which orders threads and cannot race with an atomic.
    SIGNAL = auto()
    #: The engine's own use of the stack, for calls.
    FRAME = auto()
    #: The store of an asynchronous copy, and of a bulk one.
    COPY = auto()
    BULK_COPY = auto()
    #: Through a texture object, and through a surface object.
    TEXTURE = auto()
    SURFACE = auto()


class Geometry(IntEnum):
    """The shape of a texture or a surface."""

    #: Linear memory, with whole numbers as coordinates.
    BUFFER = auto()
    LINE = auto()
    PLANE = auto()
    VOLUME = auto()
    LAYERED_LINE = auto()
    LAYERED_PLANE = auto()
    CUBE = auto()
    LAYERED_CUBE = auto()


class Boundary(IntEnum):
    """What becomes of an access outside a surface."""

    TRAP = auto()
    CLAMP = auto()
    ZERO = auto()


class Tile(IntEnum):
    """Where each operand of a matrix product starts, in words."""

    A = 0
    B = TILE_PITCH**2
    C = 2 * TILE_PITCH**2


@record
class MicroOp(Record):
    """`Op` says which fields an operation uses. The commonest come first, to share cache lines.

    An operand is a byte offset: of a register if it is positive, of a constant if it is negative.
    """

    #: The end of the run that starts here, or 0. A run has only arithmetic and index checks, with no guard.
    run_end: int
    #: Which of the interpreter's special cases it is, or 0: see variants.py.
    variant: int
    #: The bytes to the next micro-op that the interpreter has to execute.
    step: int
    #: The result, and the bits of it that its register keeps.
    d: int
    result_mask: int
    a: int
    b: int
    c: int
    #: The sign bit of integer inputs (0 if they are unsigned), and their width.
    sign: int
    bits: int

    # Every access.
    #: The generic address is `((a + offset) & address_mask) + window`.
    offset: int
    address_mask: int
    window: int
    #: The first element that is loaded or stored.
    v0: int
    #: The bytes that each lane's access is counted as.
    counted_size: int
    #: Set for a load of a checked build that its plain build lacks: see lower/counterparts.py.
    is_uncounted: int
    #: The source line and kind of access, as an index into `Program.sites`.
    site: int

    op: int
    #: A copy of `Op.unit`.
    unit: int
    #: The predicate that a lane needs to take part, or 0. `guard_flip` is ALL_LANES if it is negated.
    guard: int
    guard_flip: int
    #: Whether this store ends an `x[i] += ...`. Other warps run first, so that the update can be lost.
    is_update: int
    #: Set only in a debugger's copy of the code.
    breakpoint: int
    #: The `Relation`s for which a comparison is true.
    relation: int
    rounding: int
    #: Whether subnormal float32 values become zero.
    flush: int

    # Rarer operands.
    e: int
    #: A second result, which is a predicate.
    p: int
    #: The mask of the lanes that take part in a collective.
    members: int

    # Floats.
    format: int
    result_format: int
    #: Whether the result is clamped to [0, 1].
    saturate: int
    propagates_nan: int

    # Branches.
    target: int
    #: Whether it is the back edge of a loop that waits for another thread.
    spins: int

    # The rest of an access.
    v1: int
    v2: int
    v3: int
    #: It has `count` elements of `size` bytes.
    size: int
    count: int
    #: The bytes of the stack that the running function owns.
    frame_size: int
    role: int
    #: Whether the thread is then ordered after what others have published.
    acquires: int
    combine: int
    #: Where its address comes from: 1 more than an index into `Program.bases`, or 0 if that is not known.
    base: int
    #: Whether a fence, an atomic or a flag reaches only the threads of its own block.
    is_block_scoped: int

    # Textures and surfaces.
    layer: int
    geometry: int
    boundary: int
    #: For a fetch of one channel from four texels, that channel's number, from 1.
    gathered: int
    axis: int

    #: Whether an index may be negative, because the source writes it as a literal.
    allows_negative: int
