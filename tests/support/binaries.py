"""Building small real binaries, packages and wheels for `inspect` to read."""

import json
import os
import re
import struct
import subprocess
import sys
import zipfile
from collections import Counter
from importlib import metadata
from pathlib import Path

from support import environment

KERNEL = "__global__ void twice(float* x) { x[threadIdx.x] *= 2; }\nvoid go(float* x) { twice<<<1, 1>>>(x); }\n"


def cc(output, source, *flags, shared=True):
    """A library whose soname is its file's name, or a program."""
    output = Path(output).absolute()
    output.parent.mkdir(parents=True, exist_ok=True)
    kind = ["-shared", "-fPIC", f"-Wl,-soname,{output.name}"] if shared else []
    command = ["gcc", *kind, "-xc", "-", "-xnone", "-Wl,--no-as-needed", *map(str, flags), "-o", output]
    subprocess.run(command, input=source, text=True, check=True)
    return output


def gencode(*targets):
    """From names such as sm_90a and compute_80."""
    return [f"-gencode=arch=compute_{name.partition('_')[2]},code={name}" for name in targets]


def kernel_object(output, *flags, nvcc="nvcc"):
    source = Path(output).with_suffix(".cu")
    source.write_text(KERNEL)
    subprocess.run([nvcc, "-c", source, "-o", output, *flags], check=True)
    return Path(output)


def as_cuobjdump_counts(path, cuobjdump=None):
    files = metadata.files("nvidia-cuda-cuobjdump")
    cuobjdump = cuobjdump or next(file.locate() for file in files if file.name == "cuobjdump")
    listing = subprocess.run([cuobjdump, "-all", path], capture_output=True, text=True, check=True).stdout
    images = re.findall(r"Fatbin (elf|ptx) code:\n=+\narch = sm_(\w+)", listing)
    return dict(Counter(f"{'sm' if kind == 'elf' else 'compute'}_{arch}" for kind, arch in images))


class Environment:
    """A virtual environment that packages are put in by hand."""

    def __init__(self, folder="venv"):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        self.python = os.path.abspath(f"{folder}/bin/python")
        self.site = next(Path(folder).absolute().glob("lib/*/site-packages"))

    def register(self, name, version, *files, requires=(), direct_url=None):
        info = self.site / f"{name.replace('-', '_')}-{version}.dist-info"
        info.mkdir()
        lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {each}" for each in requires)]
        (info / "METADATA").write_text("\n".join(lines))
        if direct_url:
            (info / "direct_url.json").write_text(json.dumps(direct_url))
        (info / "RECORD").write_text("".join(f"{file.relative_to(self.site)},,\n" for file in files))

    def with_torch(self, version, cuda, *symbols):
        """As much of torch as the loader sees."""
        c10 = cc(self.site / "torch/lib/libc10.so", "".join(f"void {name}(void) {{}}\n" for name in symbols))
        module = cc(self.site / "torch/_C.abi3.so", "", c10, "-Wl,-rpath,$ORIGIN/lib")
        (self.site / "torch/version.py").write_text(f"__version__ = '{version}'\ncuda = {cuda!r}\n")
        self.register("torch", version, c10, module)
        return module, c10

    def loads(self, *libraries, **variables):
        """Whether the real loader takes these, in this order."""
        code = "import ctypes, os, sys\nfor path in sys.argv[1:]: ctypes.CDLL(path, os.RTLD_NOW)"
        command = [self.python, "-c", code, *libraries]
        return subprocess.run(command, env=environment(**variables), capture_output=True).returncode == 0


def calling(*symbols):
    declarations = "".join(f"void {name}(void);" for name in symbols)
    return f"{declarations} int main(void) {{ {''.join(f'{name}();' for name in symbols)} return 0; }}"


def extension(output, *symbols, flags=()):
    """A Python module that calls these."""
    module = Path(output).name.partition(".")[0]
    return cc(output, f"{calling(*symbols)} void* PyInit_{module}(void) {{ return 0; }}", *flags)


def wheel(name, members):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ops-1.0.dist-info/METADATA", "Name: ops\nVersion: 1.0\n")
        for member, data in members.items():
            archive.writestr(member, data)
    return name


def fatbin_source(flags):
    """C for the headers of one piece of machine code for sm_86, as a toolkit that is not installed would write them."""
    entry = struct.pack("<H2xIQ8xHHI8xQ8xQ", 2, 64, 0, 7, 1, 86, flags, 5000)
    data = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry
    return f'__attribute__((section(".nv_fatbin"))) unsigned char code[] = {{{",".join(map(str, data))}}};'
