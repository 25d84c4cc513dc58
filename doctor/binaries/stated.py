"""What frameworks state of their own builds, in Python files that are read as text."""

import glob
import os
import re
from collections.abc import Collection
from typing import NamedTuple

from gpudoctor.binaries.distributions import Distribution
from gpudoctor.checks import frameworks
from gpudoctor.system.files import read_if_present


class Build(NamedTuple):
    """The CUDA that a package is for, if it says; or that it is for no GPU."""

    cuda: str = ""
    is_cpu_only: bool = False


def stated_build(package: Distribution, installed: Collection[str]) -> Build:
    """`installed` are the names of all the packages around it."""
    name, site = package.name, package.site
    if name == "torch":
        text = read_if_present(f"{site}/torch/version.py")
        values = dict(re.findall(r"""(?m)^(cuda|hip|xpu)\b[^=\n]*= *['"]([^'"]+)""", text))
        return Build(values.get("cuda", ""), is_cpu_only=bool(text) and not values)
    if name == "jaxlib":
        has_plugin = any(re.fullmatch(r"jax-(cuda|rocm)\w*-(plugin|pjrt)|libtpu", other) for other in installed)
        has_own = any("cuda" in os.path.relpath(path, site) for path in package.libraries)
        return Build(is_cpu_only=not has_plugin and not has_own)
    if name == "onnxruntime":
        # The GPU's wheel shares its folder, and the one that was installed last has the module.
        has_provider = bool(glob.glob(f"{glob.escape(site)}/onnxruntime/capi/*providers_cuda*"))
        return Build(is_cpu_only=not has_provider)
    if name in ("tensorflow", "tensorflow-cpu"):
        text = read_if_present(f"{site}/tensorflow/python/platform/build_info.py")
        if re.search(r"is_cuda_build'[,:] False", text) and not re.search(r"is_rocm_build'[,:] True", text):
            return Build(is_cpu_only=True)
    if in_name := re.fullmatch(r"(?:cupy|jax)-cuda(1[0-9])[\w-]+", name):
        return Build(in_name[1])
    if name == "ctranslate2" and glob.glob(f"{glob.escape(site)}/ctranslate2.libs/*"):
        return Build("12" if package.version[:1] >= "4" else "11")
    return Build(str(frameworks.cuda_major_of(package.requirements) or "") if package.libraries else "")
