"""Python runs this as `sitecustomize` under `verify`. It keeps the PTX that CuPy and numba-cuda would throw away."""

# It is for any Python, and its subjects are not installed where the types are checked.
# mypy: ignore-errors
import contextlib
import hashlib
import importlib.machinery
import importlib.util
import os
import sys

HERE = os.path.dirname(__file__)


def keep(cubin, ptx):
    """Under the cubin's hash."""
    with open(os.path.join(HERE, hashlib.sha256(bytes(cubin).rstrip(b"\0")).hexdigest()), "wb") as file:
        file.write(ptx.encode() if isinstance(ptx, str) else bytes(ptx))


def after(owner, method, note):
    """Have `note` see each result. Whatever goes wrong in it, the program goes on as it would have."""
    original = getattr(owner, method)

    def noting(self, *arguments, **options):
        result = original(self, *arguments, **options)
        with contextlib.suppress(Exception):
            note(self, result)
        return result

    setattr(owner, method, noting)


def hook_cupy(module):
    """NVRTC has the PTX of the cubin that it has just made."""
    after(module._NVRTCProgram, "compile", lambda program, made: keep(made[0], module.nvrtc.getPTX(program.ptr)))


def hook_numba(module):
    """With link-time optimisation, the PTX is what the linker makes."""

    def note(library, cubin):
        keep(getattr(cubin, "code", cubin), library.get_lto_ptx() if library._lto else library.get_asm_str())

    after(module.CUDACodeLibrary, "get_cubin", note)


HOOKS = {"cupy.cuda.compiler": hook_cupy, "numba.cuda.codegen": hook_numba}


class Finder:
    """Finds nothing itself, and applies a hook once its module has run."""

    def find_spec(self, name, path=None, target=None):
        """The spec that the other finders give."""
        if name not in HOOKS:
            return None
        specs = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec = next(filter(None, specs), None)
        if spec:
            run = spec.loader.exec_module

            def run_and_hook(module):
                run(module)
                with contextlib.suppress(Exception):
                    HOOKS[name](module)

            spec.loader.exec_module = run_and_hook
        return spec


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, Finder())
    sys.path[:] = [folder for folder in sys.path if folder != HERE]
    theirs = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if theirs:
        theirs.loader.exec_module(importlib.util.module_from_spec(theirs))
