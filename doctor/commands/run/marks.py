"""The mark that `run` leaves in code which needs the plan, and what a built file shows of how it was compiled."""

import contextlib
import mmap
import re
from collections.abc import Sequence

from gpudoctor.plan.cmake_rules import mark_of
from gpudoctor.plan.edits import Edits, adding_host_flags, obeys
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.versions import release

# gcc writes its version and options like this under -frecord-gcc-switches, and under -g.
_RECORD = re.compile(rb"GNU (?:C[+0-9A-Z]*|GIMPLE) [0-9.]+ ([ -~]*)")
_SIGNATURE = rb"(?:GCC: [ -~]*|clang version )"
_BUILT_FILE = (b"\x7fELF", b"!<arch>")


def with_mark(call: CompilerCall, edits: Edits) -> CompilerCall:
    """The call, leaving a mark in its output that changes no code. gcc's own record outlasts `strip`."""
    if not (call.sources and edits.host and call.stage in ("compile", "link")):
        return call
    names = list(map(mark_of, (*(() if _records_options(edits) else edits.must_hold), *_on_device(call, edits))))
    if edits.host.family == "clang":
        flags = ["-Xclang", "-record-command-line", "-Xclang", "+".join(names)] if names else []
    else:
        flags = [f"-Wa,--defsym,{name}=1" for name in names]
    if edits.must_hold and _records_options(edits):
        flags.append("-frecord-gcc-switches")
    return adding_host_flags(call, tuple(flags))


def is_as_needed(recipe: CompilerCall, edits: Edits) -> bool:
    """Whether the build's own call gives code as the plan needs it."""
    return obeys(recipe, edits) and set(_on_device(recipe, edits)) <= set(recipe.flags)


def shows_it_obeys(path: str, edits: Edits, recipe: CompilerCall | None = None) -> bool | None:
    """Whether an object, or what holds it, was compiled as the plan needs. None if it does not tell."""
    with (
        contextlib.suppress(OSError, ValueError),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content,
    ):
        if not content[:8].startswith(_BUILT_FILE):
            return True

        def has_names(flags: Sequence[str]) -> bool:
            return all(content.find(mark_of(flag).encode()) >= 0 for flag in flags)

        # With no recipe, only the compiler's signature tells whether the plan is meant for the object.
        if not recipe and edits.host and not re.search(_SIGNATURE + re.escape(edits.host.version.encode()), content):
            return True
        if recipe and not has_names(_on_device(recipe, edits)):
            return None
        if not _records_options(edits) and has_names(edits.must_hold):
            return True
        records = [CompilerCall.of_flags("gcc", text.decode().split()) for text in set(_RECORD.findall(content))]
        # A program also has the records of prebuilt libraries, so one that names the plan's flags is enough.
        is_marked = any(obeys(each, edits) and set(edits.must_hold) <= set(each.flags) for each in records)
        return is_marked or all(obeys(each, edits) for each in records) if records else None
    return None


def _records_options(edits: Edits) -> bool:
    """Older ones, and clang, would record the macros too, which may be secret."""
    return bool(edits.host and edits.host.family == "gcc" and release(edits.host.version) >= (11, 0))


def _on_device(call: CompilerCall, edits: Edits) -> Sequence[str]:
    return edits.must_hold_on_device if call.makes_device_code(call.sources) else ()
