"""From LLVM IR to machine code for this CPU, and from machine code to functions that can be called."""

from __future__ import annotations

import functools

import llvmlite
import llvmlite.binding as llvm


@functools.cache
def _host() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def description() -> str:
    """Machine code is good wherever this is the same."""
    return " ".join([llvmlite.__version__, *_host()])


def _target() -> llvm.TargetMachine:
    triple, cpu, features = _host()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, jit=True)


def _context() -> llvm.ContextRef:
    # That release, which Colab has, takes opaque pointers only if it is asked this way.
    if llvmlite.__version__.startswith("0.44."):
        return llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))
    return llvm.create_context()


def object_code(ir: str, level: int = 2) -> bytes:
    target = _target()
    with _context() as context, llvm.parse_assembly(ir, context) as module:
        module.triple, module.data_layout = target.triple, str(target.target_data)
        module.verify()
        tuning = llvm.create_pipeline_tuning_options(speed_level=level)
        tuning.loop_vectorization, tuning.loop_unrolling = True, False
        passes = llvm.create_pass_builder(target, tuning)
        passes.getModulePassManager().run(module, passes)
        return target.emit_object(module)


class Library:
    """Object code, loaded. Its functions last as long as it does."""

    def __init__(self, code: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return self._engine.get_function_address(name)
