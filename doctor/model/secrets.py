"""Masking passwords and tokens, since reports and records are pasted in public.

Each pattern scans a stretch of text once, and is compiled only when the text has one of its hints.
"""

import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

T = TypeVar("T")
Span = tuple[int, int]

# A mask is an identifier, so that a flag with one needs no other quoting, and still parses.
_MASK = "MASKED_"
# Enough to tell two secrets apart. So few, that one in 65,536 of all wrong guesses fits as well as the right one.
_MASK_DIGITS = 4
_LONGEST_SECRET = 4096
_MOST_REPEATED = 100

_NAME_HINTS = (
    *("token", "passw", "passp", "secret", "key", "credential", "auth"),
    *("_pass", "-pass", "_pw", "_pat=", "sig=", "signature="),
)
_NAME = (
    r"(?<![\w.-])(?P<name>[\w.-]+)(?::[A-Z]+(?==))?"  # CMake's variables may have a type
    r"(?:(?P<assigned>=(?!=)|\\?[\"']: *(?=\\?[\"']))|(?P<stated> *= +|: +|:(?=[\w\"']))| +(?=[^\s=-]))"
)
# These two are matched against a name's words, in lower case and joined by underscores.
_SECRET_NAME = (
    r"(?:token|password|passwd|passphrase|secret|credentials?|(?<!llvm)_pass|_pwd?|_pat"
    r"|(?:api|access|secret|private|licen[cs]e|auth|account|signing|encryption|deploy)_?key)$"
)
_SUSPECT_NAME = r"(?:^|_)(?:token|password|secret|key|auth|sig|signature)(?:_|$)"
_INNOCENT_NAME = (
    r"(?:^|_)(?:[be]os|pad|unk|sep|cls|mask|per|max|min|num|next|last|first|start|end|stop|no|ask|cache|public|sort"
    r"|single|multi|one|two|forward|backward|render)_(?:token|key|pass|password)$"
    r"|_(?:file|path|dir|id|name|type|url|error)$"
)
# Switches, counts, placeholders, and the words that follow an option's name in a sentence.
_INNOCENT_VALUE = (
    r"(?i:on|off|true|false|yes|no|none|null|is|to|or|and|option|flag|requires)|-?[0-9]{1,3}"
    r"|\$[({].*|\$[A-Z_]+|<.*>|\{\w*\}|\W*"
)
_WORD = r"[\w+/.~-]+=*"
# It ends where a list, of options or of a URL's parameters, goes on.
_BARE_VALUE = r"(?:(?![,;&](?:-|[\w-]+=)|\\+[\"'])[^\s\"'`\u2019])+"

# Hints, and a pattern whose first group is the secret.
_SHAPES = (
    (("@",), r"(?:://|(?i:proxy)=)[^\s/:@\"']*:(?![0-9]*/)((?:[^\s/\"]+|(?:(?!://)[^\s@\"=]){1,200}))@(?!sha256:)"),
    (("@",), r"://(?=[a-zA-Z_-]*[0-9])([\w-]{14,})(?::[\w-]*)?@"),
    (("/t/",), r"/t/([a-zA-Z]{2}-[0-9a-f-]{36}|[0-9a-f]{32,})/"),
    (("-u ", "-u=", "--user"), r"(?<!\S)(?:-u |--user[ =])[\"']?[\w.@-]+:(?!:|root\b|[0-9]+\b|\$)([^\s\"']+)"),
    (("authorization",), r"(?i)authorization[\\\"']*[:=] *[\\\"']*(?:bearer|basic|token|api-?key) +([\w+/.~-]+=*)"),
    (("bearer ",), r"\b[Bb]earer (?=[a-zA-Z]*[0-9_.-]\w)([\w+/.~-]{12,}=*)"),
    (("private key-",), r"PRIVATE KEY-----(?:\s|\\n)+((?:[A-Za-z0-9+/=]{16,}(?:\s|\\n)*)+[A-Za-z0-9+/=]*)"),
    (
        ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat-", "hf_", "npm_", "sk-", "xox", "pypi-", "nvapi-"),
        r"(?<![A-Za-z0-9])((?:gh[pousr]|hf|npm)_[A-Za-z0-9]{30,}|(?:github_pat_|glpat-|nvapi-|pypi-AgE)[\w-]{20,}"
        r"|xox[abprs]-[\w-]{10,}|sk-(?:proj-|ant-|[A-Za-z0-9]{20})[\w-]{10,})",
    ),
    (
        ("akia", "asia", "aiza", "eyj"),
        r"(?<![\w-])(A[KS]IA[A-Z0-9]{16}\b|AIza[\w-]{35}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)",
    ),
)
_HINTS = {*_NAME_HINTS, *(hint for hints, _ in _SHAPES for hint in hints)}


def masked(text: str) -> str:
    """The text with a mask for each secret. Equal secrets get equal masks on any machine, and a mask stays as it is."""
    return _replaced(text, _spans(text), 0, len(text))


def masked_slice(text: str, start: int, end: int) -> str:
    """`text[start:end]`, masked also where the cut parts a secret from what shows it to be one."""
    offset = max(0, start - _LONGEST_SECRET)
    around = text[offset : end + _LONGEST_SECRET]
    return _replaced(around, _spans(around), start - offset, end - offset)


def masked_data(data: T) -> T:
    """The same for JSON-like data and records. A list may be a command's arguments, and a dict may be variables.

    A secret that one part shows is masked in the others too, as where a compiler's error quotes a macro's value.
    """
    texts: list[str] = []
    _gather(data, texts)
    lowered = "= ".join(texts).lower()
    if not (hints := [hint for hint in _HINTS if hint in lowered]):
        return data
    found: dict[str, None] = {}

    def mask(text: str, before: str, is_variable: bool) -> str:
        context = f"{before}= {text}".lower()
        spans = _spans_of_item(text, before, is_variable) if any(hint in context for hint in hints) else []
        found.update(dict.fromkeys(text[start:end] for start, end in spans))
        return _replaced(text, spans, 0, len(text))

    result = _mapped(data, mask)
    # A plain word may be there for other reasons.
    telling = [secret for secret in found if len(secret) >= 8 and _has_letter_and_digit(secret)][:_MOST_REPEATED]
    if telling:
        repeated = re.compile("|".join(map(re.escape, sorted(telling, key=len, reverse=True))))
        result = _mapped(result, lambda text, *_: repeated.sub(lambda match: _mask_of(match[0]), text))
    return cast(T, result)


def _mask_of(secret: str) -> str:
    import hashlib

    return _MASK + hashlib.sha256(secret.encode(errors="replace")).hexdigest()[:_MASK_DIGITS]


def _replaced(text: str, spans: list[Span], start: int, end: int) -> str:
    parts = []
    for first, last in spans:
        if last > start and first < end:
            parts += [text[start:first], _mask_of(text[first:last])]
            start = last
    return "".join(parts) + text[start:end]


def _spans(text: str) -> list[Span]:
    """Where the secrets are, in order and apart."""
    has = text.lower().__contains__
    spans = [match.span(1) for hints, shape in _SHAPES if any(map(has, hints)) for match in re.finditer(shape, text)]
    if any(map(has, _NAME_HINTS)):
        spans += _named_values(text)
    merged: list[Span] = []
    for start, end in sorted(span for span in spans if _MASK not in text[span[0] : span[1]]):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _named_values(text: str) -> Iterator[Span]:
    """The less that a name and the way it gets its value say, the more the value has to look like a secret."""
    scanned = 0
    for match in re.finditer(_NAME, text):
        name, at = match["name"], match.end()
        is_option = name.startswith("-") and not name.startswith("-D")
        is_macro = text.endswith("define ", 0, match.start())
        if at <= scanned or not (match["assigned"] or match["stated"] or is_option or is_macro):
            continue
        words = _words(name)
        if not words:
            continue
        is_secret = re.search(_SECRET_NAME, words) is not None
        # Compilers and parsers speak of tokens too, and source code is quoted in their errors.
        is_sure = is_secret and not (match["stated"] and words == "token")
        if is_sure and (not match["stated"] or "-" in name or text.startswith(('"', "'"), at)):
            start, scanned = _value_at(text, at, text[match.start() - 1 : match.start() + 1])
            value = text[start:scanned]
            # As a traceback quotes `login(token=self.token)`.
            is_code = start == at and name.islower() and value.endswith(name) and text.startswith((",", ")"), scanned)
            if not is_code and not re.fullmatch(_INNOCENT_VALUE, value):
                yield start, scanned
        elif word := re.compile(rf"[\\\"']*({_WORD})(?![\w(])").match(text, at):
            value = word[1].rstrip(".")
            if _looks_random(value) or (is_sure and len(value) >= 6 and _has_letter_and_digit(value)):
                yield word.start(1), word.start(1) + len(value)


def _words(name: str) -> str:
    """Such as api_key for -DApiKey; nothing for a name that says nothing of a secret."""
    if not any(hint in f"{name.lower()}=" for hint in _NAME_HINTS):
        return ""
    words = re.sub(r"[.-]|(?<=[a-z])(?=[A-Z])", "_", name.removeprefix("-D").lstrip("-")).lower()
    is_telling = re.search(f"{_SECRET_NAME}|{_SUSPECT_NAME}", words) and not re.search(_INNOCENT_NAME, words)
    return words if is_telling else ""


def _value_at(text: str, at: int, opening: str) -> Span:
    """The value inside any quotation marks. `opening` is the name's first character, with the one before it."""
    marks = re.compile(r"(?:\\*[\"'])*").match(text, at)
    start = marks.end() if marks else at
    if start > at:
        quote = text[start - 1]
        escaped = "" if "\\" in text[at:start] else r"\\.|"
        pattern = rf"(?![\s,])(?:{escaped}(?!\\+{quote})[^{quote}\n])+"
    elif opening in ("'-", '"-'):
        # One quoted argument may hold spaces; several options in one pair of marks may not.
        pattern = rf"{_BARE_VALUE}(?:(?: +(?!-){_BARE_VALUE}){{1,8}}(?={opening[0]}))?"
    else:
        pattern = _BARE_VALUE
    value = re.compile(pattern).match(text, start)
    # What ends a sentence or a bracket is no part of it.
    return start, start + len(value[0].rstrip("" if start > at else ".,;:)]") if value else "")


def _has_letter_and_digit(value: str) -> bool:
    return any(map(str.isalpha, value)) and any(map(str.isdigit, value))


def _looks_random(value: str) -> bool:
    """Unlike a type such as uint64_t, a version or a path."""
    return len(value) >= 10 and value[0] not in "/.~" and len(re.findall("[A-Za-z][0-9]|[0-9][A-Za-z]", value)) >= 3


def _spans_of_item(text: str, before: str, is_variable: bool) -> list[Span]:
    """`before` is the text's key in a dict, or the item before it in a list."""
    is_value = is_variable or (before.startswith("-") and not before.startswith("-D") and not text.startswith("-"))
    if is_value and re.fullmatch(r"[\w.-]+", before) and re.search(_SECRET_NAME, _words(before)):
        return [] if _MASK in text or re.fullmatch(_INNOCENT_VALUE, text) else [(0, len(text))]
    # As a shell would need it written.
    if before in ("-u", "--user"):
        prefix, suffix = f"{before} ", ""
    elif not is_variable and (before == "-D" or text.startswith("-")) and "'" not in text:
        prefix, suffix = "'-D" if before == "-D" else "'", "'"
    else:
        return _spans(text)
    spans = ((start - len(prefix), end - len(prefix)) for start, end in _spans(prefix + text + suffix))
    return [(start, min(end, len(text))) for start, end in spans if 0 <= start < len(text)]


def _gather(data: Any, texts: list[str]) -> None:
    if isinstance(data, dict):
        data = [part for pair in data.items() for part in pair]
    elif dataclasses.is_dataclass(data):
        data = [getattr(data, field.name) for field in dataclasses.fields(data)]
    for item in data if isinstance(data, list | tuple) else [data] if isinstance(data, str) else ():
        if isinstance(item, str):
            texts.append(item)
        elif item:
            _gather(item, texts)


def _mapped(data: Any, change: Callable[[str, str, bool], str], before: Any = "", is_variable: bool = False) -> Any:
    if isinstance(data, str):
        return change(data, before if isinstance(before, str) else "", is_variable)
    if isinstance(data, dict):
        return {_mapped(key, change): _mapped(item, change, key, True) for key, item in data.items()}
    if isinstance(data, list | tuple):
        items = [_mapped(item, change, previous) for previous, item in zip(["", *data], data, strict=False)]
        return getattr(data, "_make", type(data))(items)
    if dataclasses.is_dataclass(data) and not isinstance(data, type):
        names = (field.name for field in dataclasses.fields(data))
        return dataclasses.replace(data, **{name: _mapped(getattr(data, name), change, name, True) for name in names})
    return data
