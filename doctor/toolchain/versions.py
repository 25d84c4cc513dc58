"""Dotted version numbers and ranges of them."""

import functools
import re

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from gpudoctor.model.errors import UsageError

_VERSION = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9}){0,3}")


def is_version(text: str) -> bool:
    """Whether the text is up to four numbers with dots between them."""
    return _VERSION.fullmatch(text) is not None


def parse_version(text: str) -> str:
    """A version as a user typed it. Anything else raises UsageError."""
    version = text.strip().lower().removeprefix("v")
    if not is_version(version):
        raise UsageError(f"'{text}' is not a version such as 12.4")
    return version


@functools.lru_cache(1024)
def numbers(version: str) -> tuple[int, ...]:
    """Its numbers, for comparing."""
    return tuple(int(part) for part in re.findall(r"[0-9]{1,9}", version))


@functools.lru_cache(1024)
def release(version: str) -> tuple[int, int]:
    """Major and minor; an unknown version is (0, 0)."""
    parts = (*numbers(version), 0, 0)
    return parts[0], parts[1]


def major(version: str) -> int:
    """Its first number; 0 for an unknown version."""
    return release(version)[0]


def short(version: str) -> str:
    """Such as 12.4, for 12.4.131."""
    return "{}.{}".format(*release(version))


@functools.lru_cache(256)
def parse_range(text: str) -> SpecifierSet:
    """A range such as `>=12.2,<12.3`. Anything else raises UsageError."""
    try:
        return SpecifierSet(text)
    except InvalidSpecifier as error:
        raise UsageError(f"'{text}' is not a version range such as '>=12.2,<12.3'") from error


@functools.lru_cache(256)
def within(version: str, version_range: str) -> bool:
    """Whether a version is known, and in the range."""
    return is_version(version) and parse_range(version_range).contains(version)
