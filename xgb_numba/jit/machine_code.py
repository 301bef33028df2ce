"""Turns LLVM IR into an object file for a CPU, and loads object files into this process."""

import functools
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numba

# What LLVM's "x86-64-v3" stands for. Nearly every x86 CPU since 2015 has all of it.
_X86_V3_FEATURES = {
    *("avx", "avx2", "bmi", "bmi2", "cx16", "f16c", "fma", "lzcnt", "movbe", "popcnt"),
    *("sahf", "sse3", "sse4.1", "sse4.2", "ssse3", "xsave"),
}


class Target(NamedTuple):
    """The kind of machine that code is compiled for."""

    system: str
    cpu: str
    features: str


@functools.cache
def own_target() -> Target:
    """This machine, as Numba's settings describe it."""
    config = numba.config
    features = config.CPU_FEATURES
    if features is None:
        found = llvm.get_host_cpu_features()
        if not config.ENABLE_AVX:
            found.update({name: False for name in found if name.startswith("avx")})
        features = found.flatten()
    return Target(llvm.get_process_triple(), config.CPU_NAME or llvm.get_host_cpu_name(), features)


@functools.cache
def runnable_targets() -> list[Target]:
    """The targets whose code this machine can run, with the best first."""
    own = own_target()
    present = {feature[1:] for feature in own.features.split(",") if feature.startswith("+")}
    if present >= _X86_V3_FEATURES:
        return [own, Target(own.system, "x86-64-v3", "")]
    return [own]


def _new_target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    system, cpu, features = own_target()
    # These are the relocation models that Numba's own JIT uses.
    relocation = {"x86_64": "static", "powerpc64le": "pic"}.get(system.split("-")[0], "default")
    return llvm.Target.from_triple(system).create_target_machine(
        cpu, features, opt=numba.config.OPT, reloc=relocation, codemodel="jitdefault", jit=True
    )


def make_object_file(modules: list[str], entry: str, symbol: str) -> bytes:
    """Links modules of IR. Only the function `entry` stays visible, and is renamed to `symbol`.

    Numba numbers its functions in the order of compiling, so two processes can give one name to
    different code. With those names hidden, object files from any processes can be loaded together.
    """
    module = llvm.parse_assembly(modules[0])
    for other in modules[1:]:
        module.link_in(llvm.parse_assembly(other))
    for value in (*module.functions, *module.global_variables):
        if value.name == entry:
            value.name = symbol
        elif not value.is_declaration and not value.name.startswith("llvm."):
            value.linkage = "internal"
    return _new_target_machine().emit_object(module)


@functools.cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_target_machine())


def load(code: bytes, symbol: str) -> int:
    """Returns the address of the object file's function. Code stays loaded until the exit."""
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address(symbol)
