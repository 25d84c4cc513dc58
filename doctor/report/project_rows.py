"""The report's rows for CUDA's libraries, and for a project."""

from gpudoctor.checks.catalogue import LIBRARIES
from gpudoctor.model.facts import Library, ProjectBuild


def libraries_row(found: dict[str, Library]) -> str:
    """Those that a build finds, those that it could be led to, and those that are missing."""
    groups: dict[str, list[str]] = {"": [], "off the search path: ": [], "missing: ": []}
    for entry in LIBRARIES.values():
        library, name = found.get(entry.id), entry.title.removeprefix("the ").partition(" (")[0]
        if library is None:
            groups["missing: "].append(name)
        else:
            group = "" if library.on_path or library.links else "off the search path: "
            groups[group].append(name if entry.is_stub else f"{name} {library.version}".strip())
    return "; ".join(label + ", ".join(names) for label, names in groups.items() if names)


def project_row(project: ProjectBuild) -> str:
    """What was examined."""
    if not (project.sources or project.links):
        return f"{project.path} ({project.system}): no compiler call could be learnt"
    parts = [f"{_counted(project.sources, 'source')} ({project.cuda_sources} CUDA)", _counted(project.links, "link")]
    if project.compiled:
        parts.append(f"{project.compiled} compiled")
    return f"{project.path} ({project.system}): {', '.join(parts)}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
