"""The parts of the script that answers gpudoctor_check(). It runs in the scope of the project."""

import hashlib
import shlex
from collections.abc import Iterator, Mapping

from gpudoctor.commands.cmake.choices import Choices, help_of_our_type
from gpudoctor.model.report import Plan
from gpudoctor.model.text import cmake_quote, printable
from gpudoctor.plan.cmake_rules import adding_to_rules, mark_of
from gpudoctor.toolchain.arguments import Flags

_FIND_CUDA_TYPES = ("DEBUG", "RELEASE", "RELWITHDEBINFO", "MINSIZEREL")


def saying(mode: str, text: str) -> str:
    """A message. CMake reflows each line that does not start with a space."""
    text = printable(text).replace("\n", "\n ")
    return f"_gpudoctor_say({mode} {cmake_quote(text)})"


def setting_build_type(build_type: str, choices: Choices) -> Iterator[str]:
    """Choose this type, where none was asked for. With none, take back what an earlier check chose."""
    if choices.is_multi_config:
        if build_type == "Debug" and "Debug" in choices["CMAKE_CONFIGURATION_TYPES"].split(";"):
            yield "set(CMAKE_CONFIGURATION_TYPES Debug)"
    elif not choices.build_type and (build_type or choices.has_our_type):
        text = help_of_our_type(build_type) if build_type else "Choose the type of build."
        yield f"set(CMAKE_BUILD_TYPE {cmake_quote(build_type)} CACHE STRING {cmake_quote(text)} FORCE)"
        yield "unset(CMAKE_BUILD_TYPE)"


def adding_flags(flags: Mapping[tuple[str, str], Flags], choices: Choices) -> Iterator[str]:
    """Add these to every compile. They are by language, and by the family of its compiler."""
    if not any(flags.values()):
        return
    # A subproject's check, or the second look, may have other flags, and must not redefine the first one's macro.
    yield adding_to_rules(f"_gpudoctor_{hashlib.sha256(repr(flags).encode()).hexdigest()[:8]}", flags)
    # make rebuilds an object when its definitions change, but not when its rule does. `run` reads these too.
    marks = dict.fromkeys(mark_of(word) for words in flags.values() for word in words if word != "-Xcompiler")
    yield f"add_compile_definitions({' '.join(marks)})"
    if choices.uses_find_cuda and (for_nvcc := flags.get(("CUDA", "nvcc"))):
        # It has no rule, and these come after the project's CUDA_NVCC_FLAGS.
        yield from (f"list(APPEND CUDA_NVCC_FLAGS_{kind} {_arguments(for_nvcc)})" for kind in _FIND_CUDA_TYPES)


def preparing_cuda(plan: Plan, *, names_host: bool) -> Iterator[str]:
    """Have a later enable_language(CUDA) take the compilers that were checked, with what they need to work."""
    yield f"set(CMAKE_CUDA_COMPILER {cmake_quote(plan.nvcc or '')} CACHE FILEPATH {cmake_quote('CUDA compiler')})"
    if names_host:
        # The variable beats the cache.
        yield f"set(ENV{{CUDAHOSTCXX}} {cmake_quote(plan.host_compiler or '')})"
    needed = [*plan.nvcc_cures, *([f"-L{plan.library_path}"] if plan.library_path else [])]
    if needed:
        words = cmake_quote(f" {shlex.join(needed)}")
        yield f"if(DEFINED CMAKE_CUDA_FLAGS)\n  string(APPEND CMAKE_CUDA_FLAGS {words})"
        yield f'else()\n  set(ENV{{CUDAFLAGS}} "$ENV{{CUDAFLAGS}}{words[1:]})\nendif()'


def reaching_libraries(folders: Mapping[str, Flags]) -> Iterator[str]:
    """Put these last on the search paths, by their variables. No stub gets into a program's run path."""
    if folders:
        includes, libs = (folders.get(name, ()) for name in ("CMAKE_INCLUDE_PATH", "CMAKE_LIBRARY_PATH"))
        yield f"list(APPEND CMAKE_INCLUDE_PATH {_arguments(includes)})"
        yield f"list(APPEND CMAKE_LIBRARY_PATH {_arguments(libs)})"
        yield f"include_directories(AFTER SYSTEM {_arguments(includes)})"
        yield f"link_directories(AFTER {_arguments(folders.get('LD_RUN_PATH', ()))})"
        yield f"add_link_options({_arguments(tuple(f'-L{folder}' for folder in libs))})"


def _arguments(words: Flags) -> str:
    return " ".join(map(cmake_quote, words))
