"""Run as a script. With `LIBRARY` it prints nvJitLink's version; with `LIBRARY PTX ARCH CUBIN` it assembles."""

import ctypes
import sys

_PTX = 2


def main(library: str, ptx: str = "", arch: str = "", cubin: str = "") -> None:
    """A failure ends the process with a message."""
    linker = ctypes.CDLL(library)

    def call(function: str, *arguments: object) -> None:
        if status := getattr(linker, f"nvJitLink{function}")(*arguments):
            sys.exit(f"error: nvJitLink{function} failed with {status}")

    if not ptx:
        major, minor = ctypes.c_uint(), ctypes.c_uint()
        call("Version", ctypes.byref(major), ctypes.byref(minor))
        print(f"{major.value}.{minor.value}")
        return
    handle, size = ctypes.c_void_p(), ctypes.c_size_t()
    call("Create", ctypes.byref(handle), 1, (ctypes.c_char_p * 1)(f"-arch=sm_{arch}".encode()))
    call("AddFile", handle, _PTX, ptx.encode())
    call("Complete", handle)
    call("GetLinkedCubinSize", handle, ctypes.byref(size))
    code = ctypes.create_string_buffer(size.value)
    call("GetLinkedCubin", handle, code)
    with open(cubin, "wb") as file:
        file.write(code.raw)


if __name__ == "__main__":
    main(*sys.argv[1:])
