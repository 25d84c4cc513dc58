"""Having the kernel refuse a thread's writes outside some folders. The processes that it starts inherit that.

The package `landlock` has no release that is not a preview, and takes an errno left by an earlier call for its own.
"""

import ctypes
import errno
import os
import struct
from collections.abc import Iterable

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF << 4, 1 << 13, 1 << 14
_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, _PR_SET_NO_NEW_PRIVS = 22, 2, 38
_SYS_TRUNCATE = {"x86_64": 76, "aarch64": 45, "ppc64le": 92}

_libc = ctypes.CDLL(None, use_errno=True)


def version() -> int:
    """The kernel's version of Landlock, or 0 if it has none."""
    return max(0, int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)))


def make_ruleset(writable: Iterable[str]) -> int:
    """The descriptor of a ruleset that allows writing to these files, and beneath these folders."""
    of_files = _WRITE_FILE | (_TRUNCATE if version() >= 3 else 0)
    of_folders = of_files | _REMOVE_AND_MAKE | (_REFER if version() >= 2 else 0)
    ruleset = _checked(_libc.syscall(_CREATE_RULESET, struct.pack("=Q", of_folders), ctypes.c_size_t(8), 0))
    for path in writable:
        place = os.open(path, os.O_PATH)
        try:
            rule = struct.pack("=Qi", of_folders if os.path.isdir(path) else of_files, place)
            _checked(_libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0))
        finally:
            os.close(place)
    return ruleset


def restrict_this_thread(ruleset: int) -> None:
    """It cannot be undone."""
    _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))
    if version() < 3 and (number := _SYS_TRUNCATE.get(os.uname().machine)):
        _refuse_system_call(number)


def _refuse_system_call(number: int) -> None:
    """Before its third version, Landlock lets a file be truncated by name."""
    load_number, jump_if_equal, answer = 0x20, 0x15, 0x06
    refuse, allow = 0x00050000 | errno.EACCES, 0x7FFF0000
    steps = [(load_number, 0, 0, 0), (jump_if_equal, 0, 1, number), (answer, 0, 0, refuse), (answer, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    _checked(_libc.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_SECCOMP_MODE_FILTER), program))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"cannot confine a process: {os.strerror(ctypes.get_errno())}")
    return result
