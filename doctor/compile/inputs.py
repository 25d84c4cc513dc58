"""What a build's result depends on, so that the cache can tell when it is stale.

Only what is known to be trackable is cached. For anything else these functions say no, which costs only time.
"""

import functools
import os
import re
from collections.abc import Iterable, Sequence

from gpudoctor.model.facts import Facts
from gpudoctor.system.files import read_if_present
from gpudoctor.toolchain import option_tables as tables
from gpudoctor.toolchain.arguments import INPUT, Option
from gpudoctor.toolchain.call import CompilerCall

_INCLUDE_FOLDERS = ("-I", "-isystem", "-iquote", "-idirafter")
# Their files and folders are followed below.
_FOLLOWED = (INPUT, *_INCLUDE_FOLDERS, "-include", "-imacros", "-L", "-l", "-D", "-U", "-ccbin")
# These name no file, and mean the same on every machine.
_SELF_CONTAINED = (
    r"-(O|g\w*|gdwarf-\d|W[\w+-]*|w|m[\w.-]+|f[\w+-]+|std|ansi|pedantic[\w-]*|pipe|pthread|shared|nodefaultlibs|static[\w+-]*|x)"
    r"|--param"
)
_READS_A_FILE_OR_THE_CPU = (
    r"-f(plugin|profile|auto-profile|branch-prob|module|use-ld|pass-plugin|.*list|.*-file|embed|pch).*|-Wl|-Wa|-Wp"
)
_PLAIN_LINKER_WORD = r"--trace|-O\d|--(no-)?as-needed|--gc-sections|--sort-common|-z|relro|now"
_PLAIN_DEVICE_WORD = r"-(O\d|v|-verbose|w|-?warn[\w-]*|-diag_suppress=\w+)"
# The result then depends on a file that no list of headers has, or on the clock.
_HIDDEN_INPUT = r"__has_include|__has_embed|\.incbin|\.include\b|__DATE__|__TIME__|__TIMESTAMP__"
_INCLUDED_NAME = r"""(?m)^\s*#\s*include(?:_next)?\s*["<]([^">\n]+)"""


def is_trackable(call: CompilerCall) -> bool:
    """Whether every option of the call is known to read nothing but what `inputs_of` finds."""
    # Each source would write the same list of headers, and only the last would stay.
    if len(call.sources) != 1 or not all(file in call.sources or _is_binary(file) for file in call.inputs):
        return False
    return has_trackable_options(call)


def has_trackable_options(call: CompilerCall) -> bool:
    """The same, whatever its sources."""
    own = [option for option in call.own_options() if option.name != "-Xcompiler" or option.inner is None]
    host = call.passed_to_host
    return all(map(_is_trackable_option, (*own, *host.own_options()))) and (host is call or not host.inputs)


def reads_working_folder(call: CompilerCall, facts: Facts) -> bool:
    """Whether a trackable call names or searches a relative path."""
    with_paths = (*_INCLUDE_FOLDERS, "-include", "-imacros", "-L")
    named = [*call.values(*with_paths), *call.passed_to_host.values(*with_paths), *call.inputs, *call.response_files]
    searched = [*facts.host.include_path, *_search_variable("LIBRARY_PATH", facts)]
    return not all(map(os.path.isabs, (*named, *searched)))


def inputs_of(call: CompilerCall, headers: Sequence[str], linked: Sequence[str], facts: Facts) -> set[str] | None:
    """What the build read, and the folders in which a new file would be found first. None if that is not certain."""
    files = [*headers, *linked, *call.inputs, *call.response_files]
    if not headers or not all(map(os.path.exists, files)):
        return None
    installed = tuple(
        f"{folder}/" for folder in (*facts.host.include_path, facts.toolkit.root) if os.path.isabs(folder)
    )
    given = [*call.values(*_INCLUDE_FOLDERS), *call.passed_to_host.values(*_INCLUDE_FOLDERS)]
    added = [*given, *_search_variable("CPATH", facts), *_search_variable("CPLUS_INCLUDE_PATH", facts)]
    own_headers = [path for path in headers if not path.startswith(installed) or path.startswith(tuple(added))]
    texts = [read_if_present(path) for path in own_headers]
    if any(re.search(_HIDDEN_INPUT, text) for text in texts) or any(map(_is_thin_archive, linked)):
        return None

    in_toolkit = [facts.toolkit.include, f"{facts.toolkit.include}/cccl"] if facts.toolkit.include else []
    roots = {*given, *facts.host.include_path, *in_toolkit}
    # A header that was found as ROOT/name is shadowed by any other root that gains that name.
    names = {name for text in texts for name in re.findall(_INCLUDED_NAME, text)}
    own_names, found = set(names), [os.path.abspath(path) for path in headers]
    for root in {os.path.abspath(root).rstrip("/") + "/" for root in roots}:
        names.update(path[len(root) :] for path in found if path.startswith(root))
    # "name" is looked for beside the file that includes it, and that of -include in the working folder.
    roots.update(os.path.dirname(path) or "." for path in own_headers)
    forced = [*call.values("-include", "-imacros"), *call.passed_to_host.values("-include", "-imacros")]
    if relative := [name for name in forced if not os.path.isabs(name)]:
        roots.add(".")
        names.update(relative)
    # A precompiled header is read in its source's place, and neither is listed.
    places = [os.path.join(root, name) for root in roots for name in (*own_names, *forced)]
    if any(os.path.exists(place + suffix) for place in places for suffix in (".gch", ".pch")):
        return None
    subfolders = {os.path.dirname(name) for name in names} | {""}
    folders = {os.path.join(root, subfolder) for root in roots for subfolder in subfolders}
    folders.update(os.path.dirname(path) or "." for path in (*headers, *linked))
    folders.update(call.values("-L"), call.passed_to_host.values("-L"), _search_variable("LIBRARY_PATH", facts))
    # Not normalised: after a symbolic link, `..` does not lead back.
    return {os.path.join(os.getcwd(), path) for path in (*files, *_nearest_existing(folders))}


def parse_dependencies(text: str) -> list[str]:
    """The files in a make rule, as -MD writes it. gcc escapes spaces in names; so does nvcc."""
    names = re.findall(r"(?:\\[ #]|[^\s\\])+", text.partition(":")[2])
    return [re.sub(r"\\([ #])", r"\1", name) for name in names]


def _is_trackable_option(option: Option) -> bool:
    if option.name in _FOLLOWED:
        return not re.search(_HIDDEN_INPUT, option.value or "")
    if option.name in ("-Xlinker", "-Wl"):
        return all(re.fullmatch(_PLAIN_LINKER_WORD, word) for word in (option.value or "").split(","))
    if option.name in tables.NVCC_PASTED:
        return all(re.fullmatch(_PLAIN_DEVICE_WORD, word) for word in (option.value or "").split(","))
    if "native" in (option.value or "") or "/" in (option.value or ""):
        return False
    if not option.for_host:
        return option.name in tables.NVCC_SWITCHES or option.name in tables.NVCC_SETTINGS
    return bool(re.fullmatch(_SELF_CONTAINED, option.name)) and not re.fullmatch(_READS_A_FILE_OR_THE_CPU, option.name)


def _is_binary(file: str) -> bool:
    return re.search(r"\.(o|a|so[.0-9]*)$", file) is not None


def _is_thin_archive(path: str) -> bool:
    """It holds only the names of its members."""
    with open(path, "rb") as file:
        return file.read(7) == b"!<thin>"


def _search_variable(name: str, facts: Facts) -> list[str]:
    value = facts.environment.get(name)
    return [folder or "." for folder in value.split(":")] if value else []


def _nearest_existing(folders: Iterable[str]) -> set[str]:
    """A folder changes when a name appears in it, so the nearest one that exists stands for all below it."""

    @functools.cache
    def nearest(folder: str) -> str:
        return folder if os.path.isdir(folder) or folder == "." else nearest(os.path.dirname(folder) or ".")

    return {nearest(folder.rstrip("/") or "/") for folder in folders}
