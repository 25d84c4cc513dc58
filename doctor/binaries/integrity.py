"""Whether the GPU packages of an environment are what they ask of each other, and what their records say."""

import base64
import csv
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from gpudoctor.binaries.distributions import SHARED_LIBRARY, Distribution, required_names
from gpudoctor.checks import frameworks
from gpudoctor.model.binaries import Loss, Pin


def read_pins(distributions: Mapping[str, Distribution], python_version: str) -> Iterator[Pin]:
    """An extra counts only where another package asks for it: what the user asked for is not recorded."""
    short = python_version.rpartition(".")[0]
    python = {"python_full_version": python_version, "python_version": short} if short else {}
    waiting, seen = [(name, "", name) for name in distributions], set()
    waiting += [(name, extra, name) for name, extra in frameworks.extras_in_use(distributions)]
    while waiting:
        name, extra, asker = waiting.pop()
        if (name, extra) in seen or name not in distributions:
            continue
        seen.add((name, extra))
        for text in distributions[name].requirements:
            wanted = next(iter(required_names((text,))), "")
            if not frameworks.is_for_gpus(wanted) or ("extra" in text) != bool(extra):
                continue
            try:
                requirement = Requirement(text)
                if requirement.marker and not requirement.marker.evaluate({**python, "extra": extra}):
                    continue
                version = distributions[wanted].version if wanted in distributions else ""
                is_met = not version or requirement.specifier.contains(version, prereleases=True)
            except (InvalidRequirement, InvalidVersion):
                continue
            waiting += [(wanted, canonicalize_name(each), asker) for each in requirement.extras]
            yield Pin(asker, wanted, str(requirement.specifier), is_met)


def read_losses(distributions: Mapping[str, Distribution]) -> Iterator[Loss]:
    """Only of libraries and of each package's first module: images are often made smaller by deleting other files."""
    claims: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    for package in (each for each in distributions.values() if frameworks.is_for_gpus(each.name)):
        for path, digest, size in records_of(package):
            is_first_module = path.count("/") == 1 and path.endswith("/__init__.py") and path != "nvidia/__init__.py"
            if is_first_module or SHARED_LIBRARY.fullmatch(path):
                claims[os.path.join(package.site, path)][package.name] = (digest, size)
    lost: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path, owners in claims.items():
        if not os.path.exists(path):
            losers = dict.fromkeys(owners, "")
        elif len(set(owners.values())) > 1 and (winner := _whose(path, owners)):
            losers = {name: winner for name, record in owners.items() if record != owners[winner]}
        else:
            continue
        for pair in losers.items():
            lost[pair].append(path)
    return (Loss(package, tuple(files), winner) for (package, winner), files in lost.items())


def records_of(package: Distribution) -> list[tuple[str, str, str]]:
    """The rows of its RECORD: a path from its site, a hash and a size."""
    try:
        with open(f"{package.info}/RECORD", encoding="utf-8", errors="surrogateescape", newline="") as file:
            return [(row[0], row[1], row[2]) for row in csv.reader(file) if len(row) == 3]
    except (OSError, csv.Error):
        return []


def _whose(path: str, owners: Mapping[str, tuple[str, str]]) -> str:
    """Its size nearly always tells, and hashing may take seconds."""
    same_size = [name for name, (_, size) in owners.items() if size == str(os.path.getsize(path))]
    if len(same_size) < 2:
        return "".join(same_size)
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    recorded = f"sha256={base64.urlsafe_b64encode(digest.digest()).decode().rstrip('=')}"
    return next((name for name in same_size if owners[name][0] == recorded), "")
