"""Reaching a library that is installed off the search path: trying that remedy, and under --fix applying it."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from gpudoctor.checks.catalogue import LIBRARIES
from gpudoctor.compile.library_links import make_links, search_variables
from gpudoctor.model.errors import UsageError
from gpudoctor.model.facts import Facts, Library
from gpudoctor.model.options import Options
from gpudoctor.system.cache import digest
from gpudoctor.system.store import data_folder
from gpudoctor.system.workspace import Workspace


def reach_libraries(ids: Iterable[str], facts: Facts, options: Options, workspace: Workspace) -> Facts:
    """The facts once the remedy has been tried for each of these libraries that it could help."""
    libraries = dict(facts.libraries or {})
    for name in ids if facts.host.state == "ok" else ():
        library = libraries.get(name)
        if library is None or library.verified is not None or _is_reached(name, library):
            continue
        workspace.progress(f"Trying a fix: link to {library.file or library.include}")
        parts = [other for other in LIBRARIES[name].includes if other in libraries and not libraries[other].on_path]
        folders = [_links(each, libraries[each], workspace.new_folder()) for each in (name, *parts)]
        verified = _builds(name, folders, facts, workspace)
        for each in (name, *parts) if verified else (name,):
            lasting = (
                _links(each, libraries[each], _lasting_folder(each, libraries[each], workspace))
                if verified and options.fix
                else ""
            )
            libraries[each] = replace(libraries[each], verified=verified, links=lasting)
    return replace(facts, libraries=libraries) if facts.libraries else facts


def _is_reached(name: str, library: Library) -> bool:
    return library.on_path and all(main in library.linkable for main in LIBRARIES[name].links[:1])


def _links(name: str, library: Library, folder: Path) -> str:
    try:
        make_links(LIBRARIES[name], library, folder)
    except OSError as error:
        raise UsageError(f"cannot make links in {folder}: {error.strerror}; XDG_DATA_HOME chooses the place") from error
    return str(folder)


def _lasting_folder(name: str, library: Library, workspace: Workspace) -> Path:
    return data_folder(workspace.environ) / "libraries" / f"{name}-{digest([library.include, library.file])[:12]}"


def _builds(name: str, folders: list[str], facts: Facts, workspace: Workspace) -> bool:
    """Whether a program that includes the library's header and names one of its functions links, and starts."""
    entry, toolkit, place = LIBRARIES[name], facts.toolkit, workspace.new_folder()
    body = f"auto volatile function = &{entry.function}; return !function;" if entry.function else ""
    (place / "uses.cpp").write_text(f"#include <{entry.header}>\nint main() {{ {body} }}\n")
    includes = [f"-I{toolkit.include}{below}" for below in ("", "/cccl") if toolkit.include]
    libraries = [f"-l{link}" for link in entry.links[:1]]
    linked = replace(workspace, environ={**workspace.environ, **search_variables(folders, workspace.environ)})
    command = [facts.host.cxx or facts.host.path, "-w", *includes, "uses.cpp", *libraries, "-o", "uses"]
    # With a stub it links, and starts only where there is a driver.
    return linked.run(command, cwd=str(place)).ok and (entry.is_stub or linked.run([str(place / "uses")]).ok)
