"""C++ standards, as people and compilers spell them."""

import re
from typing import NamedTuple

from gpudoctor.model.errors import UsageError

# nvcc knows C++98 only as 03, and gcc has names from before each standard was finished.
_OTHER_NAMES = {"98": 3, "0x": 11, "1y": 14, "1z": 17, "2a": 20, "2b": 23, "2c": 26}


class Standard(NamedTuple):
    """A standard's year, and whether GNU's extensions come with it."""

    year: int
    gnu: bool = False

    @property
    def nvcc_flag(self) -> str:
        """The option for nvcc, which has no GNU dialects."""
        return f"-std=c++{self.year:02}"

    @property
    def host_flag(self) -> str:
        """The option for gcc and clang."""
        return f"-std=gnu++{self.year:02}" if self.gnu else self.nvcc_flag


def find_standard(text: str) -> Standard | None:
    """The C++ standard that `text` names, if it names one."""
    match = re.fullmatch(r"(c\+\+|gnu\+\+|cxx)?([0-9]{1,2}|0x|1[yz]|2[abc])", text.strip().lower())
    if not match:
        return None
    return Standard(_OTHER_NAMES.get(match[2]) or int(match[2]), gnu=match[1] == "gnu++")


def parse_standard(text: str) -> Standard:
    """Like `find_standard`, but anything else raises UsageError."""
    standard = find_standard(text)
    if standard is None:
        raise UsageError(f"'{text}' is not a C++ standard such as 17 or c++20")
    return standard
