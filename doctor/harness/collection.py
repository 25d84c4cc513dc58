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
        texts = {file.resolve(): file.read_bytes() for file in _python_files(path)}
        # Loading a file runs it, so setup.py and its like are left alone.
        stems = [re.escape(os.fsencode(file.stem)) for file, text in texts.items() if b"FunctionCompare" in text]
        about_operators = rb"\b(%b)\b" % b"|".join([b"gpudoctor", b"Dense", *stems])
        return [
            file
            for file, text in texts.items()
            if b"FunctionCompare" in text or (b".case(" in text and re.search(about_operators, text))
        ]
    if not path.exists():
        raise UsageError(f"{path} does not exist")
    if path.suffix in (".py", ".cu") and path.with_suffix(".py").is_file():
        return [path.with_suffix(".py").resolve()]
    raise UsageError(f"{path} is neither a folder nor an operator's .py file")


def _python_files(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot look for tests in {error.filename}: {error.strerror}")

    for folder, subfolders, names in os.walk(root, onerror=refuse):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name != "site-packages")
        files = (Path(folder, name) for name in sorted(names) if name.endswith(".py"))
        yield from filter(Path.is_file, files)


class _TestModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Runs each file once, and knows it by its path: two folders may each have a helper named reference.py."""

    def __init__(self) -> None:
        self._by_path: dict[str, ModuleType] = {}
        # Those that a test file could import from, and that Python does not search by itself.
        self.folders: list[str] = []

    def load(self, file: Path) -> None:
        if str(file) in self._by_path:
            return
        spec = importlib.util.spec_from_file_location(f"gpudoctor_operator_{len(sys.modules)}_{file.stem}", file)
        assert spec is not None
        module = sys.modules[spec.name] = self._by_path[str(file)] = importlib.util.module_from_spec(spec)
        path, known, writes_no_bytecode = list(sys.path), set(sys.modules), sys.dont_write_bytecode
        # Last on the path: its neighbours can be imported, but shadow nothing.
        sys.path.append(str(file.parent))
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        # Bytecode goes by whole seconds, and would miss a quick edit of a reference.
        sys.dont_write_bytecode = True
        try:
            _execute(file, module)
        finally:
            added = [os.path.realpath(folder) for folder in sys.path if folder not in path]
            self._put_away([name for name in sys.modules if name not in known], added)
            sys.meta_path.remove(self)
            sys.path[:], sys.dont_write_bytecode = path, writes_no_bytecode

    def _put_away(self, names: Sequence[str], folders: Sequence[str]) -> None:
        self.folders += folders
        helpers = {name for name in names if "." not in name and _folder_of(sys.modules[name]) in folders}
        for name in names:
            module = sys.modules.pop(name) if name.partition(".")[0] in helpers else sys.modules[name]
            if isinstance(file := _attribute(module, "__file__"), str):
                self._by_path.setdefault(os.path.realpath(file), module)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and os.path.realpath(spec.origin) in self._by_path:
            spec.loader = self
            return spec
        return None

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
            raise ImportError(f"{' and '.join(having)} each have a '{name}'; import it at the top of the test file")
        return (self._modules.find_spec(name, having) or specs[having[0]]) if having else None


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
