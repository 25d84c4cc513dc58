"""The difference between two locks, in words."""

from collections.abc import Iterator

from gpudoctor.checks.catalogue import LIBRARIES
from gpudoctor.checks.repairs import tool_name
from gpudoctor.model.lock import Lock

_REPLACED = {
    "nvcc": "nvcc's ptxas",
    "triton": "the ptxas of Triton and torch.compile",
    "nvrtc": "NVRTC",
    "nvjitlink": "nvJitLink",
}


def summary(before: Lock, after: Lock) -> str:
    """What changes, in words."""
    return "; ".join(_changes(before, after))


def _changes(before: Lock, after: Lock) -> Iterator[str]:
    def version(*names: str) -> str:
        pins = (pin for name, pin in (after.conda | after.wheels).items() if name.startswith(names))
        return next(pins, "").partition(" ")[0]

    old, new = before.install, after.install
    added = [f"nvcc {version('cuda-nvcc-impl', 'nvidia-cuda-nvcc')}"] * (
        (new.nvcc, new.cuda) != (old.nvcc, old.cuda) and new.nvcc
    )
    added += [f"gcc {version('gxx_impl')}"] * (new.gcc != old.gcc)
    added += [LIBRARIES[name].title for name in new.libraries if name not in old.libraries or new.cuda != old.cuda]
    added += [f"{name} {version(name)}" for tool in new.tools if tool not in old.tools if (name := tool_name(tool))]
    if added:
        yield f"install {', '.join(added)}"
    if replaced := [_REPLACED[each] for each in new.replaced if each not in old.replaced]:
        yield f"replace what miscompiles by CUDA {new.replaced_from}'s: {', '.join(replaced)}"
    words = {
        "nvcc": f"use nvcc {after.nvcc}, which is installed",
        "host_compiler": f"use {after.host_compiler}, which is installed",
        "fix": "apply the verified fixes to each call, as --fix does",
        "arch": f"build for {', '.join(f'sm_{name}' for name in after.arch.split())}, and drop what nvcc cannot build",
        "std": f"compile as C++{after.std}",
        "flags": f"add {after.flags} to nvcc's calls",
        "cxx_flags": f"add {after.cxx_flags} to the host compiler's calls",
        "requires": f"let the build find {after.requires}",
        "search_toolkit": "let the host compiler search the toolkit",
        "make_variables": f"give make {', '.join(after.make_variables)}",
        "variables": f"set {', '.join(after.variables)}",
    }
    yield from (
        text for key, text in words.items() if getattr(after, key) and getattr(after, key) != getattr(before, key)
    )
