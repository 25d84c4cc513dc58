"""Dotted version numbers and ranges of them."""

import functools
import re

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from gpudoctor.model.errors import UsageError

_VERSION = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9}){0,3}")


def is_version(text: str) -> bool:
    return _VERSION.fullmatch(text) is not None


def parse_version(text: str) -> str:
    version = text.strip().lower().removeprefix("v")
    if not is_version(version):
        raise UsageError(f"'{text}' is not a version such as 12.4")
    return version


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"[0-9]{1,9}", version))


def release(version: str) -> tuple[int, int]:
    """Major and minor; an unknown version is (0, 0)."""
    parts = (*numbers(version), 0, 0)
    return parts[0], parts[1]


def major(version: str) -> int:
    return release(version)[0]


def short(version: str) -> str:
    return "{}.{}".format(*release(version))


@functools.lru_cache(256)
def parse_range(text: str) -> SpecifierSet:
    try:
        return SpecifierSet(text)
    except InvalidSpecifier as error:
        raise UsageError(f"'{text}' is not a version range such as '>=12.2,<12.3'") from error


@functools.lru_cache(256)
def within(version: str, version_range: str) -> bool:
    return is_version(version) and parse_range(version_range).contains(version)
