"""The faults of an environment as a whole: broken pins, lost files, and what Triton needs when it runs."""

import os
import re
from collections.abc import Iterator, Sequence

from gpudoctor.model.binaries import Environment, Loss, Pin
from gpudoctor.model.report import Remedy, Severity
from gpudoctor.model.rule import Fault, RemedyTemplate, RuleMatch
from gpudoctor.toolchain.versions import numbers

PIN_BROKEN, FILES_LOST = "pin-broken", "wheel-files-lost"
FOR_TRITON = RemedyTemplate(
    "Triton builds a small C module when it runs: install gcc or clang, or name one in CC",
    apt="apt install gcc",
    dnf="dnf install gcc",
    pacman="pacman -S gcc",
    conda="conda install -c conda-forge gcc",
)


def environment_faults(around: Environment) -> Iterator[Fault]:
    """One for each package."""
    yield from (_of_loss(loss, around) for loss in around.losses)
    yield from (_of_pin(pin, around) for pin in {(p.by, p.name): p for p in around.pins if not p.is_met}.values())


def is_needed(package: str, around: Environment) -> bool:
    """NVIDIA's wheels serve other packages. Of the rest, the user wants each, and a GPU's build before a CPU's."""
    if package.startswith("nvidia-"):
        return any(pin.name == package for pin in around.pins)
    return f"{package}-gpu" not in around.installed and not package.endswith("-cpu")


def reinstalling(package: str, around: Environment, *removed: str) -> Remedy:
    """pip counts it as installed, so a plain install would do nothing."""
    first = [["pip", "uninstall", *removed]] if removed else []
    wanted = f"{package}=={around.installed[package]}"
    words = f"remove {', '.join(removed)}, and install {package} again" if removed else f"install {package} again"
    return Remedy.running(words, *first, ["pip", "install", "--force-reinstall", "--no-deps", wanted])


def _titled(package: str, around: Environment) -> str:
    return f"{package} {around.installed[package]}"


def _of_loss(loss: Loss, around: Environment) -> Fault:
    package, winner, more = _titled(loss.package, around), loss.overwritten_by, len(loss.files) - 1
    files = loss.files[0] + (f" and {more} more" if more else "")
    values = {"package": loss.package}
    if not winner:
        # A library that is lost and needed shows where the loader misses it.
        has_no_module = any(file.endswith("__init__.py") for file in loss.files)
        severity: Severity = "error" if has_no_module and is_needed(loss.package, around) else "info"
        title, remedy = f"{package} has lost its files", reinstalling(loss.package, around)
        return FILES_LOST, RuleMatch((f"gone: {files}",), severity, title, values, remedies=(remedy,))
    title = f"{_titled(winner, around)} has overwritten {package}"
    is_harmful = is_needed(loss.package, around)
    kept, removed = (loss.package, winner) if is_harmful else (winner, loss.package)
    # With both in use, the environment cannot serve all that is in it.
    is_contested = is_harmful and is_needed(winner, around) and winner.startswith("nvidia-")
    remedy = reinstalling(kept, around, removed)
    if is_contested:
        remedy = Remedy(f"both are asked for: keep the packages for one major release of CUDA, and {remedy.text}")
    return FILES_LOST, RuleMatch(
        (f"both have {files}",), "error" if is_harmful else "info", title, values, remedies=(remedy,)
    )


def _of_pin(pin: Pin, around: Environment) -> Fault:
    """A newer library than its pin nearly always works, and is often installed on purpose."""
    least = max((numbers(each) for each in re.findall(r"(?:[=>~]=|>)([0-9.]+)", pin.specifier)), default=())
    installed = numbers(around.installed[pin.name])
    severity: Severity = "warning"
    evidence = f"{pin.by}'s metadata has that pin"
    if pin.name.startswith(("nvidia-", "cuda-")) and installed[:1] == least[:1] and installed > least:
        severity = "info"
    elif pin.name.startswith("nvidia-cudnn") and pin.by == "torch" and installed[:2] < least[:2]:
        severity, evidence = "error", "torch refuses a cuDNN that is older than the one it was built with"
    elif pin.name.startswith("jax-cuda") and pin.by == "jax":
        severity, evidence = "error", "JAX leaves out the parts of a plug-in of another version"
    wanted = f"{pin.name}{pin.specifier}"
    title = f"{_titled(pin.by, around)} asks for {wanted}, and {around.installed[pin.name]} is installed"
    remedy = Remedy.running("install what it asks for", ["pip", "install", wanted])
    if pin.name == "torch":
        # Another torch would take gigabytes, and break what was built for this one.
        torch = f"torch=={around.installed['torch']}"
        remedy = Remedy.running(f"install the {pin.by} for this torch", ["pip", "install", pin.by, torch])
    values = {"package": pin.by if pin.name == "torch" else pin.name}
    return PIN_BROKEN, RuleMatch((evidence,), severity, title, values, remedies=(remedy,))


def triton_faults(triton: str, compilers: Sequence[str], has_compiler: bool, header: str) -> Iterator[Fault]:
    """Only Triton and torch.compile are stopped by these."""
    if not has_compiler:
        title = f"Triton {triton} will find no C compiler, so it and torch.compile will fail"
        evidence = f"there is no {' or '.join(compilers)} on PATH"
        yield "host-compiler-missing", RuleMatch((evidence,), "warning", title, remedies=(FOR_TRITON,))
    if not os.path.exists(header):
        version = os.path.basename(os.path.dirname(header))
        remedy = RemedyTemplate(
            "install Python's headers", apt=f"apt install {version}-dev", dnf=f"dnf install {version}-devel"
        )
        title = f"Triton {triton} will not find Python.h, so it and torch.compile will fail"
        yield "python-build-env-incomplete", RuleMatch((f"there is no {header}",), "warning", title, remedies=(remedy,))
