"""CUDA C in a string, compiled into kernel images with the options that CuPy would use."""

from __future__ import annotations

import contextlib
import functools
import importlib.machinery
import os
import re
from functools import cached_property

from labkit.boards import Board
from labkit.core.arrays import Array
from labkit.core.debug_build import DebugBuild
from labkit.core.findings import Finding, Location
from labkit.core.image import CudaSource, IndexCheck, KernelImage, LineTable, ParameterType, line_table
from labkit.toolchain import c_errors, c_marks, compilers, signatures, sources, too_new
from labkit.toolchain.c_errors import FILENAME
from labkit.toolchain.shared_types import with_type_probes

_OWN_OPTIONS = (
    "-arch",
    "--gpu-architecture",
    "-G",
    "--device-debug",
    "-dlto",
    "-lineinfo",
    "--generate-line-info",
)
_VARIABLE = re.compile(r"^(?:\.visible )?\.(?:global|const) [^=;\[]*?([\w$]+) ?[=;\[]", re.MULTILINE)
_DECLARATION = re.compile(
    r"__(?:shared|constant|device)__((?:(?:__align__|alignas)\(\w+\)|\[[^\]]*\]|[^;(){}=\[])*)[;=]"
)
_ARRAY = re.compile(r"\b(\w+)\s*((?:\[[^\]]*\])+)")


@functools.cache
def _default_options() -> tuple[str, ...]:
    cupy = importlib.machinery.PathFinder.find_spec("cupy")
    headers = [f"-I{os.path.dirname(cupy.origin)}/_core/include"] if cupy and cupy.origin else []
    return ("-ftz=true", "--device-as-default-execution-space", *headers, *compilers.toolkit_includes())


def with_defaults(given: tuple[str, ...]) -> tuple[str, ...]:
    flags = {option.lstrip("-").split("=")[0] for option in given}
    return given + tuple(
        option for option in _default_options() if option.lstrip("-").split("=")[0] not in flags
    )


def debug_build(image: KernelImage) -> DebugBuild:
    """Of a kernel that a CudaCProgram has made."""
    source = image.cuda_source
    assert source
    options = (*with_defaults(source.options), "-G")
    names = tuple(name for symbol, name in source.kernels.items() if name != symbol)
    try:
        compiled = compilers.compile_cuda(
            with_type_probes(source.code), FILENAME, image.target, options, names
        )
    except compilers.CompileError:
        # A probe is where C++ allows none.
        compiled = compilers.compile_cuda(source.code, FILENAME, image.target, options, names)

    def locate(file: str, line: int) -> Location | None:
        return (
            source.locations[line - 1] if file.endswith(FILENAME) and line <= len(source.locations) else None
        )

    return DebugBuild((compiled.ptx,), line_table([compiled.ptx], locate), source.locations)


class CudaCProgram:
    """One source, compiled for one target. Raises CompileError with the compiler's log."""

    def __init__(
        self,
        source: sources.EmbeddedSource,
        target: compilers.Target,
        options: tuple[str, ...] = (),
        name_expressions: tuple[str, ...] = (),
    ) -> None:
        self._code, self._source, self._target = "\n".join(source.lines), source, target
        given = tuple(option for option in options if not option.startswith(_OWN_OPTIONS))
        self._given = given
        self._options = with_defaults(given)
        self._compiled = compilers.compile_cuda(self._code, FILENAME, target, self._options, name_expressions)
        self.ptx, self.log = (self._compiled.ptx,), self._compiled.log
        self.checked_ptx, self._checks = self._checked_build(name_expressions)
        self._has_own_headers = any(re.match("-I|--?(?:pre-)?include", option) for option in given)
        self._boards_that_can: set[compilers.Target] = set()
        self._parameter_counts = compilers.entries(self.ptx)
        mangled = {symbol: expression for expression, symbol in self._compiled.symbols.items()}
        #: The symbol of each kernel, by the name that C++ knows it by.
        self.symbols = {mangled.get(symbol, symbol): symbol for symbol in self._parameter_counts}

    def _checked_build(self, names: tuple[str, ...]) -> tuple[tuple[str, ...], dict[int, IndexCheck]]:
        """Nothing if there is nothing to mark, or if a mark is where C++ allows none."""
        code, checks = c_marks.marked(self._code, FILENAME, all_on_device=True)
        if checks:
            with contextlib.suppress(compilers.CompileError):
                options = (*self._options, f"--pre-include={c_marks.HEADER}")
                ptx = compilers.compile_cuda(code, FILENAME, self._target, options, names).ptx
                return (c_marks.with_instructions(ptx),), checks
        return (), {}

    def require(self, board: Board) -> None:
        """Raises CompileError if the board lacks an instruction that the source asks for."""
        if board.compute_capability in self._boards_that_can or self._has_own_headers:
            return
        if refusal := too_new.in_one_source(self.ptx[0], board, self._target, self._code, FILENAME):
            raise compilers.CompileError(refusal.log)
        self._boards_that_can.add(board.compute_capability)

    def image(self, name: str) -> KernelImage:
        limits = re.findall(r"maxrregcount[= ](\d+)", " ".join(self._options))
        return KernelImage(
            self.ptx,
            self.symbols[name],
            name,
            target=self._target,
            source=tuple(self._source.location(line) for line in sources.definition(self._code, name)),
            line_table=self._line_table,
            checked_ptx=self.checked_ptx,
            index_checks=self._checks,
            declared_arrays=declared_arrays(self._code, name),
            register_limit=int(limits[-1]) if limits else None,
            cuda_source=self._cuda_source,
        )

    def parameters(self, name: str) -> list[signatures.Parameter]:
        probed = self._probes.get(self._nameable.index(name)) if name in self._nameable else None
        return signatures.parameters_of(self._code, name, self._parameter_counts[self.symbols[name]], probed)

    def warnings(self, name: str) -> list[Finding]:
        return c_errors.warnings(self._compiled.log, self._source, name, set(self._nameable) - {name})

    def _locate(self, file: str, line: int) -> Location | None:
        return self._source.location(line) if file.endswith(FILENAME) else None

    @cached_property
    def _line_table(self) -> LineTable:
        return line_table(self.ptx + self.checked_ptx, self._locate, self._checks.values())

    @cached_property
    def _cuda_source(self) -> CudaSource:
        variables = set(_VARIABLE.findall(self.ptx[0])) & _may_be_on_device(self._code)
        kernels = {self.symbols[name]: name for name in self._nameable}
        lines = {symbol: sources.definition(self._code, name) for symbol, name in kernels.items()}
        types = {
            symbol: [ParameterType(p.kind, p.size, bool(p.is_pointer)) for p in self.parameters(name)]
            for symbol, name in kernels.items()
        }
        locations = tuple(map(self._source.location, range(1, len(self._source.lines) + 1)))
        return CudaSource(self._code, self._given, kernels, tuple(sorted(variables)), lines, types, locations)

    @cached_property
    def _nameable(self) -> list[str]:
        return [name for name in self.symbols if not name.startswith("_Z")]

    @cached_property
    def _probes(self) -> dict[int, bytes]:
        """Empty where C++ cannot name the kernels, as inside a namespace. Their types then go unchecked."""
        with contextlib.suppress(compilers.CompileError):
            code = self._code + signatures.probe(self._nameable)
            return signatures.read_probes(
                compilers.compile_cuda(code, FILENAME, self._target, self._options).ptx
            )
        return {}


def _may_be_on_device(code: str) -> set[str]:
    """The source's words, less its plain constants, which only NVRTC makes device variables of."""
    qualified, constants = set(), set()
    # A directive has no semicolon, and would pass for the start of the next statement.
    for statement in re.split(r"[;{}]", re.sub(r"//.*|/\*(?s:.*?)\*/|(?m:^)[ \t]*#(?:\\\n|.)*", "", code)):
        declared = re.findall(r"\w+", re.sub(r"\[[^\]]*\]|\([^)]*\)|=[^,]*", "", statement))
        if {"__device__", "__constant__", "__managed__"} & set(declared):
            qualified.update(declared)
        elif {"const", "constexpr"} & set(declared):
            constants.update(declared)
    return set(re.findall(r"\w+", code)) - (constants - qualified)


def declared_arrays(code: str, kernel: str) -> dict[str, Array]:
    """The shapes of arrays such as `__shared__ float tile[TILE][TILE + 1]`, where they are plain to read."""
    constants = dict(re.findall(r"(?:#define\s+|\bint\s+)(\w+)[ =]+(\d+)\s*(?:;|$)", code, re.MULTILINE))
    lines = sources.definition(code, kernel)
    own = "\n".join(code.split("\n")[lines.start - 1 : lines.stop - 1])
    arrays = {}
    for name, brackets in _ARRAY.findall(";".join(_DECLARATION.findall(code) + _DECLARATION.findall(own))):
        terms = [
            [constants.get(term.strip(), term.strip()) for term in axis.split("+")]
            for axis in brackets[1:-1].split("][")
        ]
        if all(term.isdigit() for axis in terms for term in axis):
            arrays[name] = Array(name, "", 0, tuple(sum(map(int, axis)) for axis in terms), 0)
    return arrays
