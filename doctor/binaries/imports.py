"""What a Python process would have loaded by the time that it opens a package's library."""

import fnmatch
import functools
import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpudoctor.binaries.distributions import Distribution, required_names
from gpudoctor.binaries.elf import DamagedError
from gpudoctor.binaries.loader import Loader, Process
from gpudoctor.binaries.symbols import Reference
from gpudoctor.binaries.tags import has_other_suffix
from gpudoctor.binaries.torch_preloads import read_preloads
from gpudoctor.checks import catalogue, frameworks
from gpudoctor.model.binaries import Binary, Load, Unmet
from gpudoctor.system.files import read_if_present
from gpudoctor.toolchain.versions import numbers

# c10::Error's constructor, which takes a std::string.
_CXX11_SYMBOL = b"_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
_PYTHONS_SYMBOL = re.compile(r"_?Py[A-Z_]")


class TargetPython(NamedTuple):
    """The Python that would import."""

    executable: str
    # Its tag, such as cp313t. Empty if it is not known which Python that will be.
    abi: str = ""
    # Otherwise the executable only stands in for it, and may lack some of its functions.
    is_exact: bool = False
    version: str = ""


class Importer:
    """One Python environment."""

    def __init__(
        self,
        loader: Loader,
        python: TargetPython,
        distributions: Mapping[str, Distribution],
        environ: Mapping[str, str],
    ) -> None:
        self._toolkits = [environ[name] for name in ("CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH") if environ.get(name)]
        self.loader, self.python, self.distributions, self.environ = loader, python, distributions, environ
        self._by_file_name: dict[str, list[tuple[Distribution, str]]] = {}
        for distribution in distributions.values():
            for path in distribution.libraries:
                self._by_file_name.setdefault(os.path.basename(path), []).append((distribution, path))

    @functools.cached_property
    def at_start(self) -> Process:
        """The interpreter, before any import."""
        process = Process()
        for interpreter in self._readable([self.python.executable]):
            self.loader.load(interpreter, process)
        return process

    @functools.cached_property
    def after_torch(self) -> Process:
        """The interpreter, once it has imported torch."""
        return self.import_torch(with_symbols=False)[0]

    def import_torch(self, *, with_symbols: bool) -> tuple[Process, tuple[Load, ...]]:
        """The process after `import torch`, and the steps of that import."""
        process, torch = self.at_start.copy(), self.distributions.get("torch")
        if torch is None:
            return process, ()
        folder = glob.escape(f"{torch.site}/torch")

        def load_all(pattern: str) -> list[Load]:
            roots = self._readable(glob.glob(f"{folder}/{pattern}"))
            return [self._load(root, torch, process, with_symbols=with_symbols) for root in roots]

        steps = load_all("lib/libtorch_global_deps.so")
        for root in self._readable(self._torchs_preloads(torch, process)):
            step = self._load(root, torch, extended := process.copy(), with_symbols=with_symbols)
            # torch goes on in silence after one that does not load, and opens no more.
            if step.missing or step.unmet:
                break
            process, steps = extended, [*steps, step]
        return process, (*steps, *load_all("_C.*so"))

    def _torchs_preloads(self, torch: Distribution, process: Process) -> list[str]:
        preloads = read_preloads(read_if_present(f"{torch.site}/torch/__init__.py"))
        if not all(any(text in binary.path for binary in process.binaries) for text in preloads.only_beside):
            return []
        paths = []
        for folder, pattern in preloads.libraries:
            copies = (path for name in fnmatch.filter(self._by_file_name, pattern) for path in self.copies(name, torch))
            paths += [path for path in copies if re.search(rf"/({re.escape(folder)}|cu[0-9]+)/lib/[^/]+$", path)][:1]
        return paths

    @property
    def torch_has_cxx11_abi(self) -> bool | None:
        """Whether torch has C++11's strings; None without a torch."""
        torch = self.distributions.get("torch")
        c10 = next(self._readable(self.copies("libc10.so", torch)), None) if torch else None
        return self.loader.symbols(c10).defines(Reference(_CXX11_SYMBOL)) if c10 else None

    def load(self, root: Binary, owner: Distribution) -> Load:
        """What opening one of a package's libraries would do."""
        # One that `import torch` loads would have nothing left to load after it.
        is_torchs_core = owner.name == "torch" and frameworks.is_torch_library(root.name)
        follows_torch = (frameworks.needs_torch(root.needed) or owner.name == "torch") and not is_torchs_core
        is_bridge = not follows_torch and self._makes_torch_global(root, owner)
        process = self.after_torch if follows_torch or is_bridge else self.at_start
        load = self._load(root, owner, process.copy(), with_symbols=True)
        if is_bridge and "torch" not in self.distributions:
            return replace(load, unmet=tuple(each for each in load.unmet if not frameworks.is_torch_symbol(each.name)))
        return load

    def copies(self, name: str, owner: Distribution) -> list[str]:
        """The copies of a library that a package can be taken to preload: its own, and those of what it requires.

        Packages do that in many ways, in Python code that is not run here. Torch's count too, since it is so often
        imported first without being named as a requirement.
        """
        held = self._by_file_name.get(name, ())
        reached = self._required_by(owner) if held else set()
        if frameworks.preloads_any_wheel(owner.name):
            reached |= {distribution.name for distribution, _ in held if distribution.name.startswith("nvidia-")}
        if not _uses_finder(owner):
            return [path for distribution, path in held if distribution.name in reached]
        # NVIDIA's finder looks in every wheel, and then in the toolkits that variables name.
        in_toolkits = [f"{root}/{folder}/{name}" for root in self._toolkits for folder in ("lib64", "lib")]
        return [*(path for _, path in held), *filter(os.path.isfile, in_toolkits)]

    def can_open(self, name: str, asker: Binary, owner: Distribution) -> bool:
        """Whether a package's library would get one that it opens by this name."""
        return bool(self.copies(name, owner) or self.loader.search(name, asker, self.at_start))

    def outdated_when_opened(self, name: str, askers: Sequence[Binary], owner: Distribution) -> list[tuple[str, str]]:
        """The older copy that a package gets in place of its wheel's when it opens this name, paired with the wheel's.

        Which of its files opens the name is not known, so those count whose run paths lead to the wheel.
        """
        in_wheels = set(map(os.path.realpath, self.copies(name, owner)))
        searches = (self.loader.search(name, asker, self.at_start) for asker in askers) if in_wheels else ()
        taken = [found[0] for found in searches if in_wheels.intersection(os.path.realpath(b.path) for b in found)]
        outdated = [list(self._newer_copies(binary, owner)) for binary in dict.fromkeys(taken)]
        if not outdated or not all(outdated):
            return []
        # JAX opens the wheel's file by its path from 0.6 on, in another of its packages.
        kin = (self.distributions[each] for each in self._required_by(owner) - {"torch"})
        opens_it = rf"(?s)\A(?=.*{re.escape(name.partition('.')[0])}\.so)(?=.*(LoadLibrary|CDLL))"
        family = owner.name.partition("-")[0]
        return (
            [] if any(each.name.startswith(family) and _has_code_with(opens_it, each) for each in kin) else outdated[0]
        )

    def owner_of(self, path: str) -> Distribution:
        """The package that has a file, or else one that stands for its folder."""
        holders = self._by_file_name.get(os.path.basename(path), ())
        folder = os.path.dirname(path)
        loose = Distribution("", os.path.dirname(folder), libraries=glob.glob(f"{glob.escape(folder)}/*.so*"))
        return next((owner for owner, held in holders if os.path.samefile(held, path)), loose)

    def is_for_other_python(self, binary: Binary) -> bool:
        """A suffix means nothing for a file that is opened by its path, as torchao's operators are."""
        if not has_other_suffix(binary, self.python.abi):
            return False
        return self._is_module(binary) or not _has_code_with(
            "load_library|LoadLibrary|CDLL", self.owner_of(binary.path)
        )

    def anywhere(self, name: str) -> str:
        """A copy of a library in any package, or nothing."""
        return next((path for _, path in self._by_file_name.get(name, ())), "")

    def _preferred(self, name: str, owner: Distribution) -> list[str]:
        """NVIDIA's finder takes a wheel's copy of a CUDA library before any that the loader would find."""
        if _uses_finder(owner) and catalogue.with_file_name(name):
            return [path for _, path in self._by_file_name.get(name, ())]
        return []

    def _required_by(self, owner: Distribution) -> set[str]:
        reached, waiting = {owner.name}, ["torch", *required_names(owner.requirements)]
        while waiting:
            if (name := waiting.pop()) not in reached and name in self.distributions:
                reached.add(name)
                waiting += required_names(self.distributions[name].requirements)
        return reached

    def _load(self, root: Binary, owner: Distribution, process: Process, *, with_symbols: bool) -> Load:
        preloads, preferred = (functools.partial(each, owner=owner) for each in (self.copies, self._preferred))
        load = self.loader.load(root, process, preloads, preferred)
        symbols = list(self.loader.unmet_symbols(load, process)) if with_symbols else []
        # An interpreter that is a script, or a link to nothing, shows none of its functions.
        if not self.python.is_exact or not self.at_start.binaries or self.at_start.lacking:
            symbols = [each for each in symbols if not _PYTHONS_SYMBOL.match(each.name)]
        return replace(
            load,
            is_opened_by_python=True,
            is_plain_import=bool(symbols) and self._is_plain_import(root, owner, symbols, process),
            missing=tuple(each._replace(elsewhere=self.anywhere(each.name)) for each in load.missing),
            unmet=(*load.unmet, *symbols),
            outdated=tuple(pair for binary in load.loaded for pair in self._newer_copies(binary, owner)),
        )

    def _is_module(self, binary: Binary) -> bool:
        return self.loader.symbols(binary).defines(Reference(os.fsencode(f"PyInit_{binary.name.partition('.')[0]}")))

    def _makes_torch_global(self, root: Binary, owner: Distribution) -> bool:
        """Whether a module links none of torch, and has its package open torch for all to use, as cuda.core does."""
        names = (each.name.decode(errors="replace") for each in self.loader.symbols(root).references)
        if owner.name == "torch" or not any(map(frameworks.is_torch_symbol, names)):
            return False
        # Cython compiles the package's code into the module.
        return _has_code_with("RTLD_GLOBAL", owner) or "RTLD_GLOBAL" in read_if_present(root.path)

    def _is_plain_import(self, root: Binary, owner: Distribution, lacking: Sequence[Unmet], process: Process) -> bool:
        """A package can open a module lazily, or open another library before it whose symbols all may use."""
        if not self._is_module(root) or _has_code_with("RTLD_LAZY", owner):
            return False
        packages = [owner, *(self.distributions[name] for name in self._required_by(owner) - {owner.name})]
        wanted = [Reference(each.name.encode(), each.version) for each in lacking]
        loaded = {binary.name for binary in process.binaries}
        for package in packages:
            others = self._readable([path for path in package.libraries if os.path.basename(path) not in loaded])
            tables = [self.loader.symbols(binary) for binary in others]
            rest = [reference for reference in wanted if not any(table.defines(reference) for table in tables)]
            if rest != wanted and any(_has_code_with("RTLD_GLOBAL", each) for each in (owner, package)):
                wanted = rest
        return bool(wanted)

    def _newer_copies(self, binary: Binary, owner: Distribution) -> Iterator[tuple[str, str]]:
        if catalogue.with_file_name(binary.name) and (version := self._version_of(binary.path)):
            for copy in self.copies(binary.name, owner)[:1]:
                if version < self._version_of(copy)[: len(version)]:
                    yield binary.path, copy

    def _version_of(self, path: str) -> tuple[int, ...]:
        """As the file's full name says, or else the wheel that it came in."""
        if len(in_name := numbers(os.path.realpath(path).rpartition(".so")[2])) > 1:
            return in_name
        site = path.rpartition("/nvidia/")[0]
        for record in glob.glob(f"{glob.escape(site)}/nvidia*.dist-info/RECORD") if site else ():
            if f"{path[len(site) + 1 :]}," in read_if_present(record):
                return numbers(os.path.dirname(record).removesuffix(".dist-info").rpartition("-")[2])
        return ()

    def _readable(self, paths: Sequence[str]) -> Iterator[Binary]:
        for path in paths:
            try:
                yield self.loader.read(path)
            except DamagedError:
                # It is reported with its package's other files.
                continue


def _has_code_with(pattern: str, package: Distribution) -> bool:
    """Whether the Python files beside its libraries, or in the packages above them, match a pattern."""
    folders: set[str] = set()
    for folder in map(os.path.dirname, package.libraries):
        while folder not in folders and folder != package.site:
            folders.add(folder)
            folder = os.path.dirname(folder) if folder.startswith(f"{package.site}/") else folder
    files = (file for folder in folders for file in glob.glob(f"{glob.escape(folder)}/*.py"))
    return any(re.search(pattern, read_if_present(file)) for file in files)


def _uses_finder(package: Distribution) -> bool:
    return "cuda-pathfinder" in required_names(package.requirements) and package.name != "torch"
