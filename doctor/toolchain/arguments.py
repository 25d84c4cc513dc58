"""Reading a compiler's words as options. `CompilerCall` is the way to use this."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from gpudoctor.toolchain import option_tables as tables

Flags = tuple[str, ...]
# From a response file's name to its text, or to None if it cannot be read.
ReadFile = Callable[[str], str | None]

INPUT, RESPONSE_FILE, END_OF_OPTIONS = "", "@", "--"
# A file may name itself, and compilers give up on that too.
_DEEPEST_FILE = 8
# In a response file: an escaped character, or a quoted run.
_QUOTED_BY_GCC = r"""(?s:\\(.)|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)')"""
_QUOTED_BY_NVCC = r"""(?s:\\([\\" ])|"((?:\\.|[^"\\])*)")"""


class Option(NamedTuple):
    """One option with its value, or one input file."""

    # One name for all spellings: `--gpu-architecture=sm_80` and `-arch sm_80` are both "-arch".
    name: str
    value: str | None
    words: Flags
    # In the host compiler's language: any option of gcc or clang, and any that nvcc does not know.
    for_host: bool = True
    # What a response file or -Xcompiler holds.
    inner: tuple["Option", ...] | None = None
    # Its value is missing, so it would swallow any word put after it.
    incomplete: bool = False

    def leaves(self) -> Iterator["Option"]:
        """This option, or the ones that it holds."""
        if self.inner is None:
            yield self
        else:
            for option in self.inner:
                yield from option.leaves()


def no_files(name: str) -> None:
    """The reader for flags whose response files are not at hand."""


def words_of(options: Iterable[Option]) -> Flags:
    """The options as they were written."""
    return tuple(word for option in options for word in option.words)


def split_list(value: str) -> list[str]:
    """The items of one of nvcc's lists. A comma stays in its item after a backslash, or inside double quotes."""
    return [item.replace("\\,", ",") for item in re.findall(r'(?:\\,|"[^"]*"|[^,])+', value)]


def behind_xcompiler(host_flags: Iterable[str]) -> Flags:
    """The words with which nvcc hands these flags to the host compiler."""
    return tuple(word for flag in host_flags for word in ("-Xcompiler", shlex.quote(flag).replace(",", "\\,")))


def parse_host(words: Sequence[str], read: ReadFile, depth: int = 0) -> tuple[Option, ...]:
    """The options of gcc or clang."""
    options = []
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        if word == END_OF_OPTIONS:
            options.append(Option(word, None, (word,)))
            options += [Option(INPUT, file, (file,)) for file in remaining]
        elif word.startswith("@"):
            inner = _parse_files([word[1:]], parse_host, _QUOTED_BY_GCC, read, depth)
            options.append(Option(RESPONSE_FILE, word[1:], (word,), inner=inner))
        elif word == "-" or not word.startswith("-"):
            options.append(Option(INPUT, word, (word,)))
        elif word in tables.HOST_WITH_VALUE:
            options.append(_with_next_word(tables.HOST_WITH_VALUE[word], word, remaining, for_host=True))
        elif word.startswith(("-Wl,", "-Wp,", "-Wa,")):
            options.append(Option(word[:3], word[4:], (word,)))
        elif name in tables.HOST_LONG_NAMES:
            options.append(Option(tables.HOST_LONG_NAMES[name], value, (word,)))
        elif word.startswith(tables.HOST_JOINED) and not word.startswith(("-ObjC", "-obj", "-opt-")):
            joined = next(prefix for prefix in tables.HOST_JOINED if word.startswith(prefix))
            options.append(Option(joined, word[len(joined) :], (word,)))
        else:
            options.append(Option(tables.HOST_WITH_VALUE.get(name, name), value if equals else None, (word,)))
    return tuple(options)


def parse_nvcc(words: Sequence[str], read: ReadFile, depth: int = 0) -> tuple[Option, ...]:
    """The options of nvcc."""
    options = []
    remaining = iter(words)
    for word in remaining:
        option = _nvcc_option(word, remaining)
        if option.name == "-Xcompiler" and option.value is not None:
            option = option._replace(inner=_parse_xcompiler(option.value, read, depth))
        elif option.name == "-optf" and option.value is not None:
            inner = _parse_files(split_list(option.value), parse_nvcc, _QUOTED_BY_NVCC, read, depth)
            option = option._replace(inner=inner)
        options.append(option)
    return tuple(options)


def _nvcc_option(word: str, remaining: Iterator[str]) -> Option:
    name, equals, value = word.partition("=")
    if not word.startswith("-") or word == "-":
        return Option(INPUT, word, (word,), for_host=False)
    if word in tables.NVCC_SWITCHES:
        return Option(tables.NVCC_SWITCHES[word], None, (word,), for_host=False)
    if name in tables.NVCC_WITH_VALUE:
        if equals:
            return Option(tables.NVCC_WITH_VALUE[name], value, (word,), for_host=False)
        return _with_next_word(tables.NVCC_WITH_VALUE[name], word, remaining, for_host=False)
    if word.startswith(tables.NVCC_JOINED) or re.fullmatch(r"-t[0-9]+", word):
        return Option(word[:2], word[2:], (word,), for_host=False)
    # nvcc forwards an unknown option alone, never with the word after it.
    return parse_host([word], no_files)[0]._replace(incomplete=False)


def _with_next_word(name: str, word: str, remaining: Iterator[str], *, for_host: bool) -> Option:
    value = next(remaining, None)
    if value is None:
        return Option(name, None, (word,), for_host, incomplete=True)
    return Option(name, value, (word, value), for_host)


def _parse_xcompiler(value: str, read: ReadFile, depth: int) -> tuple[Option, ...] | None:
    """nvcc joins the list's items with spaces, and its shell then splits the text."""
    text = " ".join(split_list(value))
    try:
        # shlex is slow, and seldom needed.
        words = shlex.split(text) if re.search(r"""["'\\]""", text) else text.split()
    except ValueError:
        return None
    return parse_host(words, read, depth)


def _parse_files(
    names: Sequence[str],
    parse: Callable[[Sequence[str], ReadFile, int], tuple[Option, ...]],
    quoted: str,
    read: ReadFile,
    depth: int,
) -> tuple[Option, ...] | None:
    def unquote(match: re.Match[str]) -> str:
        text = match[match.lastindex or 0]
        return text if match.lastindex == 1 else re.sub(r"""\\([\\"'])""", r"\1", text)

    words = []
    for name in names:
        text = read(name) if depth < _DEEPEST_FILE else None
        if text is None:
            return None
        words += [re.sub(quoted, unquote, word[0]) for word in re.finditer(rf"(?:{quoted}|\S)+", text)]
    return parse(words, read, depth + 1)
