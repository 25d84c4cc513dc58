"""The CMake package, and the scripts through which a CMake build obeys the plan."""

from pathlib import Path

# It holds gpudoctor-config.cmake.
FOLDER = Path(__file__).parent
