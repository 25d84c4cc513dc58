"""Finding and running the files that declare cases."""

import importlib.abc
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from gpudoctor.harness.cases import CaseIds, DeclaredCase, Operator, declared
from gpudoctor.model.errors import UsageError
from gpudoctor.system.limits import as_exhaustion
from gpudoctor.system.process import Cancelled

_IMPORT_LINE = rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+([^#\n]*)"


def collect(paths: Iterable[Path]) -> list[DeclaredCase]:
    """Every case that the files declare, each once and with an id of its own, operator by operator."""
    start, modules = len(declared), _TestModules()
    for file in dict.fromkeys([file for path in paths for file in _files(path)]):
        modules.load(file)
    sys.meta_path.append(_LateImports(modules))
    by_operator: dict[Operator, list[DeclaredCase]] = {}
    for case in declared[start:]:
        by_operator.setdefault(case.operator, []).append(case)
    ids = CaseIds()
    return [replace(case, id=ids.unique(case.id)) for cases in by_operator.values() for case in cases]


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        return _declaring({file.resolve(): file.read_bytes() for file in _python_files(path)})
    if not path.exists():
        raise UsageError(f"{path} does not exist")
    if path.suffix in (".py", ".cu") and path.with_suffix(".py").is_file():
        return [path.with_suffix(".py").resolve()]
    raise UsageError(f"{path} is neither a folder nor an operator's .py file")


def _declaring(texts: dict[Path, bytes]) -> list[Path]:
    """The files that name FunctionCompare, and those that import one that is chosen.

    Loading a file runs it, so setup.py and its like are left alone.
    """
    folders = {os.fsencode(folder.name) for file in texts for folder in file.parents}
    imports = {file: set(_imported(text, folders)) for file, text in texts.items()}
    chosen = {file for file, text in texts.items() if b"FunctionCompare" in text}
    while True:
        names = {b"gpudoctor", *(os.fsencode((f.parent if f.stem == "__init__" else f).stem) for f in chosen)}
        more = {file for file in texts if imports[file] & names and file.name != "setup.py"} - chosen
        if not more:
            return [file for file in texts if file in chosen]
        chosen |= more


def _imported(text: bytes, folders: set[bytes]) -> Iterator[bytes]:
    """The names that may be test modules. The `add` of `from operator import add` is none."""
    for package, names in re.findall(_IMPORT_LINE, text):
        for name in re.findall(rb"[\w.*]+", re.sub(rb"\bas[ \t]+\w+", b"", names)) or [b"*"]:
            first, *rest = (package + b"." + name if package else name).split(b".")
            yield first
            # A relative import starts with an empty name.
            yield from rest if not first or first in folders else ()


def _python_files(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot look for tests in {error.filename}: {error.strerror}")

    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        if os.path.realpath(folder) in visited:
            subfolders.clear()
            continue
        visited.add(os.path.realpath(folder))
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name != "site-packages")
        files = (Path(folder, name) for name in sorted(names) if name.endswith(".py"))
        yield from filter(Path.is_file, files)


class _TestModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Runs each file once, and knows it by its path: two folders may each have a helper named reference.py."""

    def __init__(self) -> None:
        self._by_path: dict[str, ModuleType] = {}
        # Those that a test file could import from, and that Python does not search by itself.
        self.folders: list[str] = []
        self._beside: str | None = None

    def load(self, file: Path) -> None:
        if str(file) in self._by_path:
            return
        spec = importlib.util.spec_from_file_location(f"gpudoctor_operator_{len(sys.modules)}_{file.stem}", file)
        assert spec is not None
        module = sys.modules[spec.name] = self._by_path[str(file)] = importlib.util.module_from_spec(spec)
        path, known, writes_no_bytecode = list(sys.path), set(sys.modules), sys.dont_write_bytecode
        # Last on the path: its neighbours can be imported, but shadow nothing that is installed.
        self._beside = str(file.parent)
        sys.path.append(self._beside)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        # Bytecode goes by whole seconds, and would miss a quick edit of a reference.
        sys.dont_write_bytecode = True
        try:
            _execute(file, module)
        finally:
            self.folders += [os.path.realpath(folder) for folder in sys.path if folder not in path]
            self._put_away([name for name in sys.modules if name not in known])
            self._beside = None
            sys.meta_path.remove(self)
            sys.path[:], sys.dont_write_bytecode = path, writes_no_bytecode

    def mentions(self, folder: str, name: str) -> bool:
        """Whether any file in the folder that was run has this word."""
        files = (Path(path) for path in self._by_path if os.path.dirname(path) == folder and path.endswith(".py"))
        return any(re.search(rb"\b%b\b" % re.escape(name.encode()), file.read_bytes()) for file in files)

    def _put_away(self, names: Sequence[str]) -> None:
        folders = [os.path.realpath(folder) for folder in sys.path if not _is_installed(folder)]
        helpers = {name for name in names if "." not in name and _folder_of(sys.modules[name]) in folders}
        for name in names:
            module = sys.modules.pop(name) if name.partition(".")[0] in helpers else sys.modules[name]
            if isinstance(file := _attribute(module, "__file__"), str):
                self._by_path.setdefault(os.path.realpath(file), module)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        # A neighbour comes before a file of its name on PYTHONPATH.
        neighbour = PathFinder.find_spec(name, [self._beside]) if self._beside and path is None else None
        if spec and neighbour and neighbour.origin and not _is_installed(spec.origin or ""):
            spec = neighbour
        if spec and spec.origin and os.path.realpath(spec.origin) in self._by_path:
            spec.loader = self
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._by_path[os.path.realpath(spec.origin or "")]

    def exec_module(self, module: ModuleType) -> None:
        """It has run already."""


class _LateImports(importlib.abc.MetaPathFinder):
    """Serves a reference that imports a helper only when it is called, if there is no doubt which one it means."""

    def __init__(self, modules: _TestModules) -> None:
        self._modules = modules

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        specs = {folder: PathFinder.find_spec(name, [folder]) for folder in self._modules.folders if path is None}
        having = [folder for folder, spec in specs.items() if spec]
        if len(having) > 1:
            having = [folder for folder in having if self._modules.mentions(folder, name)] or having
        if len(having) > 1:
            raise ImportError(f"{' and '.join(having)} each have a '{name}'; import it at the top of the test file")
        return self._modules.find_spec(name, having) if having else None


def _is_installed(path: str) -> bool:
    standard_library = os.path.dirname(os.__file__)
    return path.startswith(standard_library) or re.search(r"/(site|dist)-packages\b", path) is not None


def _attribute(module: object, name: str) -> object:
    """Without waking a module that loads itself on first use."""
    return vars(module).get(name) if type(module) is ModuleType else None


def _folder_of(module: ModuleType) -> str | None:
    """The entry of sys.path through which a top-level module or package was found."""
    package = _attribute(module, "__path__")
    location = next(iter(package), None) if isinstance(package, Iterable) else _attribute(module, "__file__")
    return os.path.realpath(os.path.dirname(location)) if isinstance(location, str) else None


def _execute(file: Path, module: ModuleType) -> None:
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    except Cancelled:
        raise
    except BaseException as error:
        if exhaustion := as_exhaustion(error):
            raise exhaustion from error
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        where = f"{file}, line {lines[-1]}" if lines else file
        raise UsageError(f"{where}: {error if isinstance(error, UsageError) else repr(error)}") from error
