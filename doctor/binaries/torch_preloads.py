"""The libraries of NVIDIA's wheels that `import torch` opens by their paths, before the loader can find others."""

import ast
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_ENTRY = "_load_global_deps"
_FILE_PATTERN = re.compile(r"lib[\w-]+\.so\.\*\S*")


class Preload(NamedTuple):
    """A wheel's folder, such as "cublas", and a glob for the file in it."""

    folder: str
    pattern: str


class Preloads(NamedTuple):
    """What a release of torch opens once libtorch_global_deps.so has loaded."""

    libraries: tuple[Preload, ...] = ()
    # It opens none unless the path of a loaded file holds each of these.
    only_beside: tuple[str, ...] = ()


def read_preloads(source: str) -> Preloads:
    """From the text of torch/__init__.py. Some releases name each library in a call, and others in a table."""
    try:
        functions = {node.name: node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)}
    except (SyntaxError, ValueError, RecursionError):
        return Preloads()
    nodes = list(_reached(functions.pop(_ENTRY), functions)) if _ENTRY in functions else []
    pairs = itertools.pairwise(filter(None, map(_text, nodes)))
    absent = (node.left for node in nodes if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.NotIn))
    return Preloads(
        tuple(Preload(folder, pattern) for folder, pattern in pairs if _FILE_PATTERN.fullmatch(pattern)),
        tuple(text for text in map(_text, absent) if ".so" in text),
    )


def _reached(node: ast.AST, functions: Mapping[str, ast.FunctionDef]) -> Iterator[ast.AST]:
    """In the order of the source, with the functions that are called, and without what runs only after an error."""
    if isinstance(node, ast.ExceptHandler):
        return
    yield node
    entries = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else None
    for child in filter(None, itertools.chain(*entries)) if entries else ast.iter_child_nodes(node):
        yield from _reached(child, functions)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in functions:
        others = {name: each for name, each in functions.items() if name != node.func.id}
        yield from _reached(functions[node.func.id], others)


def _text(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
