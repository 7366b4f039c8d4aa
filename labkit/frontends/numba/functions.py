"""Building a Numba kernel for the virtual GPU, in place of a cubin."""

from __future__ import annotations

import inspect
import linecache
import os
import re
import tokenize
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from numba import cuda
from numba.cuda.core import config
from numba.cuda.cudadrv import driver, libs, nvrtc, nvvm

from labkit.boards import Board
from labkit.core.debug_build import DebugBuild
from labkit.core.findings import Finding, Location
from labkit.core.image import IndexCheck, KernelImage, line_table
from labkit.devices.errors import UnsupportedKernel
from labkit.devices.session import session
from labkit.devices.virtual import VirtualKernel
from labkit.frontends.numba import debug_marks, marks
from labkit.toolchain import c_errors, compilers, sources, too_new


def source_of(function: Any) -> list[Location]:
    file, first = function.__code__.co_filename, function.__code__.co_firstlineno
    linecache.checkcache(file)
    # Not `getsourcelines`, whose first call spends a quarter of a second on a list of all modules.
    try:
        lines = inspect.getblock(linecache.getlines(file, function.__globals__)[first - 1 :])
    except (tokenize.TokenError, SyntaxError):
        lines = []
    return [Location(file, number, text.rstrip()) for number, text in enumerate(lines or [""], first)]


def _locate(source: list[Location], file: str, line: int) -> Location | None:
    # Numba makes every path absolute, even a name such as <stdin>.
    for own in source[:1]:
        file = own.file if os.path.abspath(own.file) == file else file
    if sources.is_numba_internal(file) or file.endswith((".cu", ".h", ".hpp")):
        return None
    return sources.line_of(file, line)


class LinkedSourceError(compilers.CompileError):
    """CUDA C that a kernel links does not compile."""

    def __init__(self, log: str, source: sources.EmbeddedSource, filename: str) -> None:
        super().__init__(log)
        self._source, self._filename = source, filename

    def __reduce__(self) -> tuple[Any, ...]:
        return compilers.CompileError, self.args

    def finding(self, kernel: str) -> Finding:
        log = re.sub(rf"(?m)^{re.escape(self._filename)}(?=\(\d)", c_errors.FILENAME, str(self))
        return c_errors.from_log(log, self._source, kernel)


class _Linked(NamedTuple):
    ptx: str
    #: The CUDA C that it was built from, if any, and that file's name.
    code: str = ""
    name: str = ""


class VirtualFunction:
    """Stands in for numba-cuda's function, its module and its attributes."""

    initialized = True

    def __init__(self, library: Any, target: compilers.Target) -> None:
        self._library, self._target = library, target
        self.name = library._entry_name
        self.module = self.kernel = self.attrs = self
        self._kernel: VirtualKernel | None = None
        self._refusals: dict[compilers.Target, too_new.Refusal | None] = {}

    def _compile(self, texts: list[str], **extra: Any) -> list[bytes]:
        options = self._library._nvvm_options | {"arch": nvrtc.get_arch_option(*self._target)} | extra
        units = [[text] for text in texts] if "g" in options else [texts]
        return [nvvm.compile_ir(unit, **options) for unit in units]

    def _ptx(self, texts: list[str]) -> list[str]:
        return [ptx.decode(errors="replace").strip("\0") for ptx in self._compile(texts)]

    @cached_property
    def _linked(self) -> list[_Linked]:
        return [_link(item, self._target) for item in self._library._linking_files]

    @cached_property
    def _linked_ptx(self) -> list[str]:
        return [item.ptx for item in self._linked]

    def refusal(self, board: Board) -> too_new.Refusal | None:
        """The newest of what the kernel asks for and the board lacks."""
        if board.compute_capability not in self._refusals:
            found = [too_new.in_python(ptx, board) for ptx in self.own_ptx]
            found += [
                too_new.in_one_source(ptx, board, self._target, code, name)
                for ptx, code, name in self._linked
                if code
            ]
            self._refusals[board.compute_capability] = max(filter(None, found), default=None)
        return self._refusals[board.compute_capability]

    @cached_property
    def _marked_ir(self) -> list[str]:
        return marks.marked_ir(self._library)

    @cached_property
    def own_ptx(self) -> list[str]:
        """The plain build, without what it links."""
        return self._ptx(self._marked_ir)

    @property
    def _plain_ptx(self) -> list[str]:
        return self.own_ptx + self._linked_ptx

    def build(self, function: Any = None) -> VirtualKernel:
        """`function` is the kernel's Python function, where it is known."""
        if self._kernel is None or (function and not self._kernel.image.source):
            image = self._image(function)
            module = (
                self._kernel.module if self._kernel else session.virtual.load(image.ptx, image.checked_ptx)
            )
            self._kernel = module.kernel(image, lambda: self.regs)
            self._kernel.debug_build = cache(partial(self._debug_build, list(image.source)))
        return self._kernel

    @cached_property
    def _checked(self) -> tuple[list[str], dict[int, IndexCheck]]:
        checked_ir, checks = marks.with_index_checks(self._marked_ir)
        return self._ptx(checked_ir) + self._linked_ptx if checks else [], checks

    def _debug_build(self, source: list[Location]) -> DebugBuild:
        checked_ir, checks = marks.with_index_checks(self._marked_ir)
        debug_ir, added = debug_marks.with_instructions(checked_ir, partial(_locate, source))
        ptx = tuple(self._ptx(debug_ir) + self._linked_ptx)
        table = line_table(ptx, partial(_locate, source), checks.values())
        lengths = {line.file: line.line for line in sorted(added.lines)}
        lines = [sources.line_of(file, at + 1) for file, length in lengths.items() for at in range(length)]
        return DebugBuild(ptx, table, tuple(lines), checks, added)

    def _image(self, function: Any) -> KernelImage:
        ptx, (checked_ptx, checks) = self._plain_ptx, self._checked
        source = source_of(function) if function else []
        return KernelImage(
            tuple(ptx),
            self.name,
            function.__name__ if function else self.name,
            language="python",
            target=self._target,
            source=tuple(source),
            line_table=line_table(ptx + checked_ptx, partial(_locate, source), checks.values()),
            checked_ptx=tuple(checked_ptx),
            index_checks=checks,
            declared_arrays=marks.declared_arrays(self._marked_ir),
            register_limit=self._library._max_registers,
            holds_addresses=bool(self._library.referenced_objects),
        )

    @cached_property
    def regs(self) -> int:
        """Counted as numba-cuda would build the kernel for a real GPU."""
        library = self._library
        if library._lto:
            ptx, ltoir = self._linked_ptx, self._compile(library.llvm_strs, **{"gen-lto": None})
        else:
            ptx, ltoir = self._plain_ptx, []
        archives = [libs.get_cudalib("cudadevrt", static=True)] if library.needs_cudadevrt else []
        return compilers.count_registers(self._target, ptx, ltoir, library._max_registers, archives)[
            self.name
        ]

    @property
    def shared(self) -> int:
        return self.build().static_shared_bytes

    @property
    def local(self) -> int:
        return self.build().local_bytes

    @property
    def const(self) -> int:
        return self.build().constant_bytes

    @property
    def maxthreads(self) -> int:
        return session.virtual.max_threads(self.build())

    def get_global_symbol(self, name: str) -> tuple[Any, int]:
        variable = self.build().module.variable(name)
        address = driver.binding.CUdeviceptr(variable.address)
        return driver.MemoryPointer(cuda.current_context(), address, variable.size, owner=self), variable.size

    def set_shared_memory_carveout(self, carveout: int) -> None:
        """There is no L1 cache here to trade shared memory against."""

    def cache_config(self, **preferences: bool) -> None:
        """There is no L1 cache here to configure."""


def _link(linked: Any, target: compilers.Target) -> _Linked:
    """A file that a kernel links, as PTX."""
    name = linked if isinstance(linked, str) else linked.name
    kind = Path(name).suffix if isinstance(linked, str) else ""
    kind = (
        ".cu" if isinstance(linked, cuda.CUSource) else ".ptx" if isinstance(linked, cuda.PTXSource) else kind
    )
    if kind not in (".cu", ".ptx"):
        raise UnsupportedKernel(f"The virtual GPU links only CUDA C and PTX, and the kernel links {name}.")
    data = Path(name).read_bytes() if isinstance(linked, str) else linked.data
    text = data.decode() if isinstance(data, bytes) else data
    if kind == ".ptx":
        return _Linked(text)
    home = Path(cuda.__file__).parent
    folders = [home / "include" / str(cuda.runtime.get_version()[0]), home / "memory_management"]
    options = ("-rdc=true", *(f"-I{folder}" for folder in folders), *compilers.toolkit_includes())
    options += tuple(
        f"-I{folder}" for folder in (config.CUDA_NVRTC_EXTRA_SEARCH_PATHS or "").split(":") if folder
    )
    try:
        ptx = compilers.compile_cuda(text, os.path.basename(name), target, options).ptx
    except compilers.CompileError as error:
        raise LinkedSourceError(
            str(error), sources.EmbeddedSource(text, name), os.path.basename(name)
        ) from None
    return _Linked(ptx, text, os.path.basename(name))
