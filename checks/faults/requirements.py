"""The faults of packages that are known only by name and version."""

import re
from collections.abc import Iterator, Mapping

from gpudoctor.checks import builds, tables
from gpudoctor.checks.values import fact_values
from gpudoctor.model.facts import Facts
from gpudoctor.model.rule import Advice, Fault, RuleMatch
from gpudoctor.toolchain.archs import covers, dotted, parse_arch
from gpudoctor.toolchain.versions import major, release, short


def requirement_faults(versions: Mapping[str, str], facts: Facts) -> Iterator[Fault]:
    """For the GPUs and the driver that are known."""
    values = fact_values(facts)
    for rule, family in (("cupy-duplicated", r"cupy(-cuda\w+)?"), ("wheel-files-lost", r"onnxruntime(-gpu)?")):
        if len(names := [name for name in versions if re.fullmatch(family, name)]) > 1:
            title = f"{' and '.join(names)} would overwrite each other"
            yield rule, RuleMatch(("their files have the same paths",), "error", title, remedies=("keep one of them",))
    for name, version in versions.items():
        cuda, title = _cuda_of(name, versions), f"{name} {version}"
        suitable = builds.for_this_machine(name, values, versions)
        remedies: tuple[Advice, ...] = (suitable,) if suitable else ()
        if facts.gpus and _is_for_the_cpu(name, versions):
            title += " is built for the CPU only, and will not use the GPU"
            yield (
                "cpu-only-package",
                RuleMatch(("that is what the requirements come to",), "warning", title, remedies=remedies),
            )
        elif cuda and facts.driver.cuda and major(cuda) > major(facts.driver.cuda):
            title += f" is built for CUDA {cuda}, which is newer than the driver"
            evidence = f"driver {facts.driver.version} supports CUDA {facts.driver.cuda}"
            yield "driver-too-old", RuleMatch((evidence,), "error", title, remedies=remedies)
        elif cuda and (gpu := _gpu_left_out(name, version, cuda, facts)):
            title += f" has no code for the GPU ({dotted(gpu)})"
            yield "no-kernel-image", RuleMatch((f"it is built for CUDA {cuda}",), "error", title, remedies=remedies)


def _cuda_of(name: str, versions: Mapping[str, str]) -> str:
    version = versions[name]
    if name == "torch":
        if tag := re.search(r"\+(?:cu([0-9]{2})([0-9]))?", version):
            return f"{tag[1]}.{tag[2]}" if tag[1] else ""
        runtimes = (text for each, text in versions.items() if each.startswith("nvidia-cuda-runtime"))
        return tables.default_cuda_of_torch(version) or short(max(runtimes, default="", key=release))
    if name == "onnxruntime-gpu":
        return (
            "13"
            if release(version) >= release(builds.FIRST_ONNXRUNTIME_FOR_13)
            else "12"
            if release(version) >= (1, 19)
            else "11"
        )
    in_name = re.fullmatch(r"cupy-cuda(1[0-9])x|jax-cuda(1[0-9])-plugin", name)
    return in_name[1] or in_name[2] if in_name else ""


def _is_for_the_cpu(name: str, versions: Mapping[str, str]) -> bool:
    if name == "jaxlib":
        return not any(each.startswith("jax-cuda") for each in versions)
    return name in ("onnxruntime", "tensorflow-cpu") or (name == "torch" and versions[name].endswith("+cpu"))


def _gpu_left_out(name: str, version: str, cuda: str, facts: Facts) -> int:
    archs = [parse_arch(each) for each in tables.archs_of_torch(version, cuda)] if name == "torch" else []
    oldest = int(tables.archs_of(f"{major(cuda)}.0")[0])
    lacking = (gpu.capability for gpu in facts.gpus)
    return next((gpu for gpu in lacking if gpu < oldest or (archs and not covers(archs, gpu, cuda))), 0)
