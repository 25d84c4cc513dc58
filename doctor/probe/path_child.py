"""Run as a script by another environment's interpreter, to learn what it is and where it imports from."""

import json
import sys

_IS_CPYTHON_3 = hasattr(sys, "implementation") and sys.implementation.name == "cpython"
# As in a wheel's name, such as cp313t.
ABI_TAG = "cp3" + str(sys.version_info[1]) + sys.abiflags if _IS_CPYTHON_3 else ""


def description() -> "dict[str, object]":
    """What the probe needs to know."""
    is_base = sys.prefix == getattr(sys, "base_prefix", sys.prefix)
    version = ".".join(map(str, sys.version_info[:3]))
    places = {"path": sys.path, "executable": sys.executable, "prefix": sys.prefix, "is_base": is_base}
    headers = f"{getattr(sys, 'base_prefix', sys.prefix)}/include/python{version.rpartition('.')[0]}{sys.abiflags}"
    return dict(places, abi=ABI_TAG, version=version, headers=headers)


if __name__ == "__main__":
    print("\ngpudoctor:" + json.dumps(description()))
