"""The syntax of a line of shell text, as far as recipes use it. No text is refused."""

import re
import shlex
from collections import deque
from typing import NamedTuple

_WORD = r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|\$\((?:[^()]|\([^()]*\))*\)|[^\s;&|()<>'"`\\])+"""
_TOKEN = re.compile(rf"[0-9]?[<>]+&?\s*{_WORD}|{_WORD}|&&|\|\||;;|[;&|()]", re.DOTALL)
_REDIRECTION = re.compile(r"[0-9]?([<>]+&?)\s*(.*)", re.DOTALL)
_OPERATORS = ("&&", "||", ";;", ";", "&", "|", "(", ")")
_CLOSING = ("then", "elif", "else", "fi", "do", "done", "esac", "}", ")", ";;")
_QUOTING = re.compile(r"""['"\\]""")


class Simple(NamedTuple):
    """One command. Its words, and the files that its output goes to, are still quoted."""

    words: list[str]
    written: list[str]


class Chain(NamedTuple):
    """Commands joined by && and ||. The first one's operator is empty."""

    links: list[tuple[str, "Node"]]


class Block(NamedTuple):
    """Commands that follow each other."""

    parts: list["Node"]
    is_subshell: bool = False


class Not(NamedTuple):
    """`! command`"""

    negated: "Node"


class Branch(NamedTuple):
    """An `if`. A `while`, or an arm of a `case`, is one with no condition that could be decided."""

    condition: "Node | None"
    then: "Node"
    otherwise: "Node" = Block([])


class Loop(NamedTuple):
    """`for name in values`"""

    name: str
    values: list[str]
    body: "Node"


Node = Simple | Chain | Block | Not | Branch | Loop


def parse(line: str) -> Block:
    """The line's commands, up to any comment."""
    tokens: deque[str] = deque()
    for token in _TOKEN.findall(line):
        if token.startswith("#"):
            break
        tokens.append(token)
    parts: list[Node] = []
    while tokens:
        parts += _block(tokens).parts
        _skip(tokens)
    return Block(parts)


def has_open_quote(line: str) -> bool:
    """Whether a shell would wait for more."""
    return bool(re.search("['\"]", _TOKEN.sub("", line)))


def unquote(word: str) -> str:
    """A word less its quotes, with nothing expanded."""
    if not _QUOTING.search(word):
        return word
    try:
        return "".join(shlex.split(word))
    except ValueError:
        return word


def _skip(tokens: deque[str]) -> str:
    return tokens.popleft() if tokens else ""


def _block(tokens: deque[str]) -> Block:
    parts: list[Node] = []
    while tokens and tokens[0] not in _CLOSING:
        if tokens[0] in (";", "&"):
            tokens.popleft()
            continue
        links = [("", _pipeline(tokens))]
        while tokens and tokens[0] in ("&&", "||"):
            links.append((tokens.popleft(), _pipeline(tokens)))
        parts.append(Chain(links))
    return Block(parts)


def _closed_block(tokens: deque[str]) -> Block:
    block = _block(tokens)
    _skip(tokens)
    return block


def _pipeline(tokens: deque[str]) -> Node:
    if tokens and tokens[0] == "!":
        tokens.popleft()
        return Not(_pipeline(tokens))
    parts = [_command(tokens)]
    while tokens and tokens[0] == "|":
        tokens.popleft()
        parts.append(_command(tokens))
    return Block(parts, is_subshell=True) if parts[1:] else parts[0]


def _command(tokens: deque[str]) -> Node:
    opening = tokens.popleft() if tokens and tokens[0] in ("(", "{", "if", "for", "while", "until", "case") else ""
    if opening in ("(", "{"):
        return Block(_closed_block(tokens).parts, is_subshell=opening == "(")
    if opening == "if":
        return _branch(tokens)
    if opening == "for":
        name, _, *values = [*_simple(tokens).words, "", ""]
        _closed_block(tokens)
        return Loop(name, list(filter(None, values)), _closed_block(tokens))
    if opening == "case":
        return _arms(tokens)
    if opening:
        return Branch(None, Block([_closed_block(tokens), _closed_block(tokens)]))
    return _simple(tokens)


def _branch(tokens: deque[str]) -> Branch:
    condition, then, closing = _closed_block(tokens), _block(tokens), _skip(tokens)
    if closing == "elif":
        return Branch(condition, then, _branch(tokens))
    return Branch(condition, then, _closed_block(tokens) if closing == "else" else Block([]))


def _arms(tokens: deque[str]) -> Block:
    arms: list[Node] = []
    while (token := _skip(tokens)) not in ("esac", ""):
        if token == ")":
            arms.append(Branch(None, _block(tokens)))
    return Block(arms)


def _simple(tokens: deque[str]) -> Simple:
    command = Simple([], [])
    while tokens and tokens[0] not in _OPERATORS:
        token = tokens.popleft()
        if not (redirection := _REDIRECTION.fullmatch(token)):
            command.words.append(token)
        elif redirection[1] in (">", ">>"):
            command.written.append(redirection[2])
    return command
