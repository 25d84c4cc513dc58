"""What a Python process would have loaded by the time that it opens a package's library."""

import functools
import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gpudoctor.binaries.distributions import Distribution, required_names
from gpudoctor.binaries.elf import DamagedError
from gpudoctor.binaries.loader import Loader, Process
from gpudoctor.checks import catalogue, frameworks
from gpudoctor.model.binaries import Binary, Load
from gpudoctor.system.files import read_if_present
from gpudoctor.toolchain.versions import numbers

# The calls by which some releases of torch open a wheel's library before anything else can.
_TORCH_PRELOAD = r'_preload_cuda_deps\("\w+", "(lib[\w-]+)\.so[^"]*"\)'
# c10::Error's constructor, which takes a std::string.
_CXX11_SYMBOL = b"_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"


class Importer:
    """One Python environment."""

    def __init__(
        self, loader: Loader, interpreter: str, distributions: Mapping[str, Distribution], environ: Mapping[str, str]
    ) -> None:
        self._toolkits = [environ[name] for name in ("CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH") if environ.get(name)]
        self.loader, self.distributions = loader, distributions
        self._interpreter = interpreter
        self._by_file_name: dict[str, list[tuple[Distribution, str]]] = {}
        for distribution in distributions.values():
            for path in distribution.libraries:
                self._by_file_name.setdefault(os.path.basename(path), []).append((distribution, path))

    @functools.cached_property
    def at_start(self) -> Process:
        """The interpreter, before any import."""
        process = Process()
        for interpreter in self._readable([self._interpreter]):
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
        early = re.findall(_TORCH_PRELOAD, read_if_present(f"{torch.site}/torch/__init__.py"))
        in_wheels = [name for name in self._by_file_name if name.partition(".so")[0] in early]
        paths = [
            *glob.glob(f"{folder}/lib/libtorch_global_deps.so"),
            *(path for name in in_wheels for path in self.copies(name, torch)[:1]),
            *glob.glob(f"{folder}/_C.*so"),
        ]
        steps = tuple(self._load(root, torch, process, with_symbols=with_symbols) for root in self._readable(paths))
        return process, steps

    @property
    def torch_has_cxx11_abi(self) -> bool | None:
        """Whether torch has C++11's strings; None without a torch."""
        torch = self.distributions.get("torch")
        c10 = next(self._readable(self.copies("libc10.so", torch)), None) if torch else None
        return self.loader.symbols(c10).defines(_CXX11_SYMBOL) if c10 else None

    def load(self, root: Binary, owner: Distribution, *, with_symbols: bool) -> Load:
        """What opening one of a package's libraries would do."""
        # One that `import torch` loads would have nothing left to load after it.
        is_torchs_core = owner.name == "torch" and frameworks.is_torch_library(root.name)
        follows_torch = (frameworks.needs_torch(root.needed) or owner.name == "torch") and not is_torchs_core
        process = self.after_torch if follows_torch else self.at_start
        return self._load(root, owner, process.copy(), with_symbols=with_symbols)

    def copies(self, name: str, owner: Distribution) -> list[str]:
        """The copies of a library that a package can be taken to preload: its own, and those of what it requires.

        Packages do that in many ways, in Python code that is not run here. Torch's count too, since it is so often
        imported first without being named as a requirement.
        """
        held = self._by_file_name.get(name, ())
        reached = self._required_by(owner) if held else set()
        if not _uses_finder(owner):
            return [path for distribution, path in held if distribution.name in reached]
        # NVIDIA's finder looks in every wheel, and then in the toolkits that variables name.
        in_toolkits = [f"{root}/{folder}/{name}" for root in self._toolkits for folder in ("lib64", "lib")]
        return [*(path for _, path in held), *filter(os.path.isfile, in_toolkits)]

    def can_open(self, name: str, asker: Binary, owner: Distribution) -> bool:
        """Whether a package's library would get one that it opens by this name."""
        return bool(self.copies(name, owner) or self.loader.find(name, asker, self.at_start))

    def owner_of(self, path: str) -> Distribution:
        """The package that has a file, or else one that stands for the file alone."""
        holders = self._by_file_name.get(os.path.basename(path), ())
        return next((owner for owner, held in holders if os.path.samefile(held, path)), Distribution("", ""))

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
        return replace(
            load,
            missing=tuple(each._replace(elsewhere=self.anywhere(each.name)) for each in load.missing),
            unmet=(*load.unmet, *(self.loader.unmet_symbols(load, process) if with_symbols else ())),
            outdated=tuple(pair for binary in load.loaded for pair in self._newer_copies(binary, owner)),
        )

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


def _uses_finder(package: Distribution) -> bool:
    return "cuda-pathfinder" in required_names(package.requirements) and package.name != "torch"
