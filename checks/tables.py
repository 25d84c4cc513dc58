"""Look-ups in checks/tables.toml, for assumed tools and for what an installed one cannot be asked."""

import functools
from typing import Any

from gpudoctor.checks import FOLDER
from gpudoctor.rules.book import read_toml
from gpudoctor.toolchain.versions import numbers, release, short, within


@functools.cache
def _tables() -> dict[str, Any]:
    return read_toml(FOLDER / "tables.toml")


def newest_cuda() -> str:
    return str(max(_tables()["cuda"], key=numbers))


def host_ceiling(cuda: str, family: str) -> int | None:
    limits = dict(_tables()["cuda"].get(short(cuda), {}))
    for builds, lower in _tables()["early"].items():
        if within(cuda, builds) and numbers(cuda)[2] > 9:
            limits |= lower
    return limits.get(family)


def archs_of(cuda: str) -> tuple[str, ...]:
    found = [name for names, span in _tables()["arch"].items() if within(cuda, span) for name in names.split()]
    return tuple(sorted(found, key=lambda name: (numbers(name), name)))


def toolkits_with(arch: str) -> str | None:
    return next((span for names, span in _tables()["arch"].items() if arch in names.split()), None)


def standards_of(cuda: str) -> tuple[int, ...]:
    return tuple(int(std) for std, first in _tables()["std"].items() if release(cuda) >= release(first["nvcc"]))


def first_with_standard(std: int, tool: str) -> str | None:
    first: str | None = _tables()["std"].get(f"{std:02}", {}).get(tool)
    return first


def first_cmake_with(keyword: str) -> str | None:
    first: str | None = _tables()["cmake"].get(keyword)
    return first


def paired_driver(cuda: str) -> str | None:
    driver: str | None = _tables()["cuda"].get(short(cuda), {}).get("driver")
    return driver


def cuda_of_driver(driver: str) -> str:
    """The newest CUDA release that a driver fully supports. A bare branch such as 535 counts as its latest."""
    own = numbers(driver)
    supported = [cuda for cuda, row in _tables()["cuda"].items() if "driver" in row]
    return max(
        (cuda for cuda in supported if numbers(paired_driver(cuda) or "")[: len(own)] <= own),
        default="6.5",
        key=numbers,
    )
