"""What a link will lack, as its own linker resolves it."""

import glob
import os
import re
from collections.abc import Container, Iterator, Sequence

from gpudoctor.checks.catalogue import number_of_file, with_cmake_name, with_link_name
from gpudoctor.logs.shapes import missing_names
from gpudoctor.model.project import OTHER_RUNTIME, FailedStep, Need
from gpudoctor.project.steps import Call
from gpudoctor.project.units import Compilers, bare
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.arguments import Option, words_of
from gpudoctor.toolchain.call import CompilerCall

# These decide which libraries are looked for, and where.
_SEARCHING = ("-l", "-L", "-B", "--sysroot", "-static", "-m32", "-fuse-ld", "-fopenmp", "-stdlib", "-target")
_LIBRARY_FILE = r"lib([\w+.-]+?)\.(?:a|so[.0-9]*)"
_NEEDS_NEWER_SYSTEM = r"(?m)^.*?([^/\s]+\.so[.0-9]*): undefined reference to .*@(?:GLIBC|GLIBCXX|CXXABI)_[0-9].*"
# These may lead the linker to a newer libstdc++, or make it overlook what a library lacks.
_LENIENT = r"-shared|-rpath|allow-shlib-undefined|unresolved-symbols|libstdc\+\+"


class Links:
    """Tries each link with no objects, once for each set of libraries."""

    def __init__(self, made: Container[str], compilers: Compilers, workspace: Workspace) -> None:
        self._made, self._compilers, self._workspace = made, compilers, workspace
        self._tried: set[tuple[str, str, tuple[str, ...]]] = set()

    def faults(self, link: Call, is_used: Container[str]) -> Iterator[Need | FailedStep]:
        """`is_used` holds the ids of the CUDA libraries whose headers the project includes."""
        place = f"the link of {os.path.basename(link.call.last('-o') or 'a.out')}"
        for name in link.call.inputs:
            library = re.fullmatch(_LIBRARY_FILE, os.path.basename(name))
            if library and library[0] not in self._made and not os.path.exists(link.absolute(name)):
                yield Need("library", library[1], f"{place} ({name})")
        # CMake names only the first target that it lacks, and passes each of them on as a library.
        for name in link.call.values("-l"):
            if name.startswith("CUDA::") and with_cmake_name(name.removeprefix("CUDA::")):
                yield Need("cmake-target", name, place)
        output = self._try(link)
        for missing in missing_names(output):
            # CMake has already said which variable it could not fill.
            if missing.kind == "library" and not missing.name.endswith("-NOTFOUND"):
                yield Need("library", missing.name, place)
        if re.search(_LENIENT, " ".join(link.call.flags)):
            return
        for line in re.finditer(_NEEDS_NEWER_SYSTEM, output):
            # The real link drops a library that the program does not call.
            if (entry := with_link_name(line[1])) and entry.id in is_used:
                yield FailedStep("link", place, line[0])
                return

    def other_runtime(self, link: Call, cuda: int) -> Iterator[FailedStep]:
        """A folder that the link names, and whose runtime is of another major release than the objects'."""
        folders = (link.absolute(name) for name in link.call.values("-L"))
        first = next((folder for folder in folders if glob.glob(f"{glob.escape(folder)}/libcudart[._]*")), None)
        if first and (link.call.family == "nvcc" or any(name.startswith("cudart") for name in link.call.libraries)):
            majors = {number_of_file(name) for name in glob.glob("libcudart.so.*", root_dir=first)}
            if majors and str(cuda) not in majors:
                said = f"{OTHER_RUNTIME} {first}, of CUDA {min(majors)}, for code that nvcc {cuda} compiled"
                yield FailedStep("link", f"the link of {os.path.basename(link.call.last('-o') or 'a.out')}", said)

    def _try(self, link: Call) -> str:
        if link.call.has("-dlink", "-lib"):
            return ""
        commands = self._compilers.expand(bare(link.call).without("-x"), link.directory, ".o").commands
        if not commands:
            return ""
        words = tuple(word for option in commands[-1].own_options() for word in self._searching(option))
        if (key := (commands[-1].program, link.directory, words)) in self._tried:
            return ""
        self._tried.add(key)
        # With one library that is always there, so that the linker has an input. main() is undefined, and it goes on.
        output = str(self._workspace.new_folder() / "linked")
        command = [commands[-1].program, "-Wl,--no-as-needed", *words, "-lc", "-o", output]
        return self._compilers.run(command, link.directory).output

    def _searching(self, option: Option) -> Sequence[str]:
        if option.name in ("-Wl", "-Xlinker"):
            passed = CompilerCall.of_flags("gcc", (option.value or "").split(",")).options
            return [f"-Wl,{word}" for each in passed if not each.incomplete for word in self._searching(each)]
        name = option.value or ""
        files = (name[1:],) if name.startswith(":") else (f"lib{name}.a", f"lib{name}.so")
        is_made = option.name == "-l" and any(file in self._made for file in files)
        return words_of([option]) if option.name in _SEARCHING and not is_made else ()
