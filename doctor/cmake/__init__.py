"""The CMake package, and the scripts through which a CMake build obeys the plan."""

from pathlib import Path

# It holds gpudoctor-config.cmake.
FOLDER = Path(__file__).parent
# Set by `check PATH`. gpudoctor_check() then only says that it would stop, so that the faults behind it can be found.
EXAMINING = "GPUDOCTOR_EXAMINING"
WOULD_STOP = "gpudoctor would stop here: "
