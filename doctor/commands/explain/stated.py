"""What a log says of the machine that it is from. The reader's own machine is no evidence of that."""

import re
from collections import defaultdict
from collections.abc import Mapping

from gpudoctor.checks import logs
from gpudoctor.model.rule import FactValues


class Signs:
    """The paths and names in a log that give its machine away."""

    def __init__(self) -> None:
        self._seen: dict[str, set[str]] = defaultdict(set)
        self._systems: dict[int, str] = {}
        self._is_in_conda = False

    def read(self, text: str) -> None:
        """Take in a part of the log."""
        for name, pattern in logs.SIGNS.items():
            self._seen[name].update(re.findall(pattern, text))
        for rank, (pattern, _) in enumerate(logs.SYSTEMS):
            if rank <= min(self._systems, default=rank) and (found := re.search(pattern, text)):
                self._systems.setdefault(rank, found[1] or "")
        self._is_in_conda = self._is_in_conda or re.search(logs.IN_CONDA, text) is not None

    def values(self, versions: Mapping[str, str]) -> FactValues:
        """As facts. `versions` are those that tools printed, which outweigh a path."""
        agreed = {name: next(iter(seen)) for name, seen in self._seen.items() if len(seen) == 1}
        tag, environment = agreed.get("torch_tag"), agreed.get("environment")
        single = {
            "nvcc": versions.get("toolkit") or agreed.get("toolkit", ""),
            "torch_cuda": f"{tag[:2]}.{tag[2]}" if tag else "",
            "python": f"{environment}bin/python" if environment else "",
        }
        values = {name: (value,) for name, value in single.items() if value}
        os_names: tuple[str, ...] = ()
        if self._systems:
            rank = min(self._systems)
            os_names, values["os_release"] = logs.SYSTEMS[rank][1], (self._systems[rank],)
        return {**values, "os": (*os_names, "conda") if self._is_in_conda else os_names}
