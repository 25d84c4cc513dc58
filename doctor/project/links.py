"""The libraries that a link will not find, as its own linker resolves them."""

import os
import re
from collections.abc import Container, Iterator, Sequence

from gpudoctor.logs.shapes import missing_names
from gpudoctor.model.project import Need
from gpudoctor.project.steps import Call
from gpudoctor.project.units import Compilers, bare
from gpudoctor.system.workspace import Workspace
from gpudoctor.toolchain.arguments import Option, words_of
from gpudoctor.toolchain.call import CompilerCall

# These decide which libraries are looked for, and where.
_SEARCHING = ("-l", "-L", "-B", "--sysroot", "-static", "-m32", "-fuse-ld", "-fopenmp", "-stdlib", "-target")
_LIBRARY_FILE = r"lib([\w+.-]+?)\.(?:a|so[.0-9]*)"


def missing_libraries(
    links: Sequence[Call], made: Container[str], compilers: Compilers, workspace: Workspace
) -> Iterator[Need]:
    """Each link is tried with no objects, once for each set of libraries."""
    tried = set()
    for link in links:
        place = f"the link of {os.path.basename(link.call.last('-o') or 'a.out')}"
        for name in link.call.inputs:
            library = re.fullmatch(_LIBRARY_FILE, os.path.basename(name))
            if library and library[0] not in made and not os.path.exists(link.absolute(name)):
                yield Need("library", library[1], f"{place} ({name})")
        if link.call.has("-dlink", "-lib"):
            continue
        for host in compilers.plumbing(bare(link.call).without("-x"), link.directory, ".o").commands[-1:]:
            words = tuple(word for option in host.own_options() for word in _searching(option, made))
            if (key := (host.program, link.directory, words)) not in tried:
                tried.add(key)
                yield from (
                    Need("library", name, place) for name in _unresolved(host, words, link, compilers, workspace)
                )


def _searching(option: Option, made: Container[str]) -> Sequence[str]:
    if option.name in ("-Wl", "-Xlinker"):
        passed = CompilerCall.of_flags("gcc", (option.value or "").split(",")).options
        own = (each for each in passed if not each.incomplete)
        return [f"-Wl,{word}" for each in own for word in _searching(each, made)]
    name = option.value or ""
    is_made = option.name == "-l" and any(file in made for file in (f"lib{name}.a", f"lib{name}.so", name[1:]))
    return words_of([option]) if option.name in _SEARCHING and not is_made else ()


def _unresolved(
    host: CompilerCall, words: Sequence[str], link: Call, compilers: Compilers, workspace: Workspace
) -> list[str]:
    # With one library that is always there, so that the linker has an input. That main() is undefined does not matter.
    result = compilers.run([host.program, *words, "-lc", "-o", str(workspace.new_folder() / "linked")], link.directory)
    return [missing.name for missing in missing_names(result.output) if missing.kind == "library"]
