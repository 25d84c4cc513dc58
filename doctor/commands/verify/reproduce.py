"""Runs kernel.ptx on the memory in this folder, assembled with and without optimisation, and shows what differs.

    python3 reproduce.py [PTXAS]

It needs a GPU, ptxas and Python's standard library. It exits 1 if the results differ.
"""

import ctypes
import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent


def run(launch: dict[str, Any], ptxas: str, level: str) -> list[bytes]:
    """The memory and the variables afterwards."""
    cuda = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: Any) -> None:
        if status := getattr(cuda, name)(*(ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments)):
            sys.exit(f"{name} failed with error {status}")

    def get(name: str, *arguments: Any) -> int:
        result = ctypes.c_uint64()
        call(name, ctypes.byref(result), *arguments)
        return result.value

    with tempfile.NamedTemporaryFile() as cubin:
        command = [ptxas, *launch["ptxas"], level, "--fmad=false", str(HERE / "kernel.ptx"), "-o", cubin.name]
        subprocess.run(command, check=True)
        call("cuInit", 0)
        call("cuCtxSetCurrent", get("cuDevicePrimaryCtxRetain", 0))
        module = get("cuModuleLoad", cubin.name.encode())
    moved = launch.setdefault("moved", [get("cuMemAlloc_v2", size) for _, size in launch["memory"]])

    def relocated(data: bytes) -> bytes:
        words = list(struct.unpack_from(f"<{len(data) // 8}Q", data))
        for (old, size), new in zip(launch["memory"], moved, strict=True):
            words = [word - old + new if old <= word < old + size else word for word in words]
        return struct.pack(f"<{len(words)}Q", *words) + data[8 * len(words) :]

    places = {address: (HERE / f"memory-{number}.bin").read_bytes() for number, address in enumerate(moved)}
    for name, value in launch["variables"].items():
        places[get("cuModuleGetGlobal_v2", None, module, name.encode())] = bytes.fromhex(value)
    for address, data in places.items():
        call("cuMemcpyHtoD_v2", address, relocated(data) if launch["follows_pointers"] else data, len(data))
    function = get("cuModuleGetFunction", module, launch["kernel"].encode())
    call("cuFuncSetAttribute", function, 8, launch["shape"][6])
    arguments = relocated(bytes.fromhex(launch["arguments"]))
    buffer, size = ctypes.create_string_buffer(arguments), ctypes.c_size_t(len(arguments))
    extra = (ctypes.c_uint64 * 5)(1, ctypes.addressof(buffer), 2, ctypes.addressof(size), 0)
    call("cuLaunchKernel", function, *launch["shape"], None, None, extra)
    results = [ctypes.create_string_buffer(len(data)) for data in places.values()]
    for address, result in zip(places, results, strict=True):
        call("cuMemcpyDtoH_v2", result, address, len(result))
    return [result.raw for result in results]


def main(ptxas: str = "ptxas") -> int:
    """The exit code."""
    launch = json.loads((HERE / "launch.json").read_text())
    pairs = zip(run(launch, ptxas, "-O3"), run(launch, ptxas, "-O0"), strict=True)
    for number, (optimised, plain) in enumerate(pairs):
        if optimised != plain:
            at = next(at for at in range(0, len(plain), 4) if optimised[at : at + 4] != plain[at : at + 4])
            seen, right = (int.from_bytes(data[at : at + 4], "little") for data in (optimised, plain))
            print(f"memory {number}, byte {at}: {seen:#010x} at -O3, and {right:#010x} at -O0")
            return 1
    print("-O3 and -O0 agree")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
