"""Which machines and Pythons a wheel or an extension module is for, as its name says."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion

from gpudoctor.model.binaries import Binary
from gpudoctor.toolchain.versions import numbers

# The names that PEP 600 replaced.
_LEGACY = {"manylinux1": "manylinux_2_5", "manylinux2010": "manylinux_2_12", "manylinux2014": "manylinux_2_17"}
_FOR_ONE_PYTHON = re.compile(r"([^.]+)\.(?:[\w.]+\.)?(cpython-(?:[0-9]+[a-z]*)|pypy[0-9]*)(?:-[\w-]+)?\.so")


class WheelFit(NamedTuple):
    """Why pip would refuse a wheel on Linux with this processor, or in this Python; and the glibc that it asks for."""

    foreign: tuple[str, ...] = ()
    for_other_python: tuple[str, ...] = ()
    least_glibc: str = ""


def wheel_fit(wheel: str, cpu: str, abi: str) -> WheelFit:
    """`abi` is a Python's tag, such as cp313t, or empty if none is known."""
    name = os.path.basename(wheel)
    try:
        own = parse_wheel_filename(name)[3]
    except (InvalidWheelFilename, InvalidVersion):
        return WheelFit((f"{name} has no valid tags in its name, so pip refuses it",))
    platforms = sorted({tag.platform for tag in own})
    floors = [floor for platform in platforms if (floor := _least_glibc(platform, cpu)) is not None]
    if not floors:
        return WheelFit((f"{name} is for {', '.join(platforms)}, not for Linux with glibc on {cpu}",))
    fit = WheelFit(least_glibc=min(floors, key=numbers))
    if abi and own.isdisjoint(_supported(abi, platforms)):
        pythons = ", ".join(sorted({f"{tag.interpreter}-{tag.abi}" for tag in own}))
        return fit._replace(for_other_python=(f"{name} is for {pythons}, and this Python is {abi}",))
    return fit


def abi_of_site(folder: str) -> str:
    """The tag of the Python that a folder such as lib/python3.13t/site-packages belongs to, or nothing."""
    found = re.search(r"/python3\.([89]|[1-9][0-9])(t?)/\w+-packages$", os.path.abspath(folder))
    return f"cp3{found[1]}{found[2]}" if found else ""


def has_other_suffix(module: Binary, abi: str) -> bool:
    """Whether its suffix keeps a Python with this tag from importing it."""
    found = _FOR_ONE_PYTHON.fullmatch(module.name)
    return bool(abi and found and found[2].replace("cpython-", "cp") not in _abis(abi))


def unimportable(others: Sequence[Binary], binaries: Sequence[Binary], abi: str) -> Iterator[str]:
    """A sentence for each of the modules for other Pythons that has no counterpart for this one."""
    usable = {binary.name.partition(".")[0] for binary in binaries if binary not in others}
    for binary in others:
        module = binary.name.partition(".")[0]
        # Cython and mypyc leave the source beside the module, and Python imports that instead.
        if module not in usable and not os.path.exists(f"{os.path.dirname(binary.path)}/{module}.py"):
            yield f"{binary.path} is for another Python than {abi}"


def _abis(abi: str) -> list[str]:
    """A debug build takes the ordinary one's modules too."""
    return [abi, abi.replace("d", "")]


def _supported(abi: str, platforms: Sequence[str]) -> Iterator[tags.Tag]:
    interpreter = abi.rstrip("dmtu")
    version = (int(interpreter[2]), int(interpreter[3:]))
    yield from tags.cpython_tags(version, _abis(abi), [platform for platform in platforms if platform != "any"])
    yield from tags.compatible_tags(version, interpreter, platforms)


def _least_glibc(platform: str, cpu: str) -> str | None:
    """Empty if any will do, and None for another system. `packaging` lists platforms only for the running glibc."""
    system = platform.removesuffix(f"_{cpu}")
    if system in ("any", "linux"):
        return ""
    found = re.fullmatch(r"manylinux_([0-9]+)_([0-9]+)", _LEGACY.get(system, system))
    return f"{found[1]}.{found[2]}" if found else None
