"""Where this machine's loader looks for a library."""

import os
import re
from collections.abc import Mapping, Sequence

from gpudoctor.model.binaries import Binary
from gpudoctor.system.workspace import Workspace

_DEFAULT_FOLDERS = ("/lib/{cpu}-linux-gnu", "/usr/lib/{cpu}-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib")
# $LIB is fixed when glibc is built, and $PLATFORM and the subfolders depend on the processor. Every glibc shows them
# when it traces a search in this folder, which cannot exist. `ld.so --help` does only from 2.33.
_TRACED_FOLDER = "/dev/null/$LIB/=/$PLATFORM/="
_TRACED_TRY = r"(?m)trying file=/dev/null/(.+)/=/(.+)/=/(.*/)?[^/\n]+$"
_CACHE_ENTRY = r'(?m)^\s+(\S+) \((?:.*hwcap: "([^"]+)")?.*\) => (.+)$'


class SearchPaths:
    """The folders of one machine and one environment."""

    def __init__(self, environ: Mapping[str, str], cache_listing: str, trace: str) -> None:
        """`cache_listing` is what `ldconfig -p` prints, and `trace` what the loader does under `system_paths`."""
        library_path = environ.get("LD_LIBRARY_PATH")
        self._library_path = tuple(folder or "." for folder in re.split("[:;]", library_path)) if library_path else ()
        self.preloaded = tuple(environ.get("LD_PRELOAD", "").replace(":", " ").split())
        tries = re.findall(_TRACED_TRY, trace) or [("lib64", os.uname().machine, "")]
        self._tokens = {"LIB": tries[0][0], "PLATFORM": tries[0][1]}
        # Such as "glibc-hwcaps/x86-64-v3/", the best first. The last is empty, for the folder itself.
        self._subfolders = list(dict.fromkeys([*(subfolder for *_, subfolder in tries), ""]))
        self._existing: dict[str, list[str]] = {}
        self._cache: dict[str, list[str]] = {}
        entries = re.findall(_CACHE_ENTRY, cache_listing)
        for subfolder in self._subfolders:
            for name, level, path in entries:
                if subfolder == (level and f"glibc-hwcaps/{level}/"):
                    self._cache.setdefault(name, []).append(path)

    def expanded(self, entries: Sequence[str], owner: Binary) -> tuple[str, ...]:
        """A file's run paths, with $ORIGIN, $LIB and $PLATFORM filled in."""
        origin = os.path.dirname(os.path.realpath(owner.path) if owner.kind == "executable" else owner.path)
        values = self._tokens | {"ORIGIN": origin}
        return tuple(re.sub(r"\$\{?(ORIGIN|LIB|PLATFORM)\b\}?", lambda name: values[name[1]], each) for each in entries)

    def places(self, name: str, asker: Binary, rpath: Sequence[str], program: Binary | None) -> list[str]:
        """The paths that are tried, in order. `rpath` is the asker's, with that of the files that led to it."""
        if "/" in name:
            return list(self.expanded([name], asker))
        library_path = self.expanded(self._library_path, program or asker)
        first = (*(() if asker.runpath else rpath), *library_path, *self.expanded(asker.runpath, asker))
        last = [folder.format(cpu=asker.cpu) for folder in _DEFAULT_FOLDERS]
        return [*self._within(first, name), *self._cache.get(name, ()), *self._within(last, name)]

    def _within(self, folders: Sequence[str], name: str) -> list[str]:
        for folder in folders:
            if folder not in self._existing:
                candidates = (os.path.join(folder, subfolder) for subfolder in self._subfolders)
                self._existing[folder] = [each for each in candidates if os.path.isdir(each or ".")]
        return [each + name for folder in folders for each in self._existing[folder]]


def system_paths(workspace: Workspace) -> SearchPaths:
    """Asks the system's own loader. That which an inspected file names is never run."""
    ldconfig = workspace.which("ldconfig", f"/sbin:/usr/sbin:{workspace.environ['PATH']}")
    listing = workspace.run([ldconfig, "-p"]).output if ldconfig else ""
    tracing = ["-u", "LD_DEBUG_OUTPUT", "LD_PRELOAD=", "LD_DEBUG=libs", f"LD_LIBRARY_PATH={_TRACED_FOLDER}"]
    return SearchPaths(
        workspace.environ, listing, workspace.run(["/usr/bin/env", *tracing, "/bin/sh", "-c", ":"]).output
    )
