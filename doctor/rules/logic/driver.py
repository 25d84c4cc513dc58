"""Logic about the driver and access to GPUs."""

from collections.abc import Iterator

from gpudoctor.model.facts import USABLE, Facts
from gpudoctor.model.match import RuleMatch, hit
from gpudoctor.model.options import Options
from gpudoctor.toolchain.targets import targets
from gpudoctor.toolchain.versions import major, release

_STUB, _NO_DEVICE, _INVALID_DEVICE, _NOT_READY, _MISMATCH, _NO_FORWARD_COMPAT = 34, 100, 101, 802, 803, 804
_NVML_MISMATCH = 18


def driver_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    driver, system = facts.driver, facts.system
    if driver.state != "absent":
        return
    if system.wsl:
        yield hit(driver.detail, title="No NVIDIA driver library is on this WSL system's loader path")
    elif system.container:
        yield hit(driver.detail, title="This container has no GPU access: it can build, but not run")
    else:
        yield hit(driver.detail, f"kernel module {driver.kernel_module} is loaded" if driver.kernel_module else "")


def driver_stub(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.driver.init_error == _STUB:
        yield hit(f"cuInit gave {_STUB} from {facts.driver.path}")


def driver_library_mismatch(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    driver = facts.driver
    differ = driver.version and driver.kernel_module and driver.version != driver.kernel_module
    # A forward-compatibility library differs from the module by design.
    broken = driver.init_error not in (0, _STUB) and "compat" not in driver.path
    if driver.nvml_error == _NVML_MISMATCH or (differ and broken):
        yield hit(
            f"the library is {driver.version or 'of another version'}, the kernel module {driver.kernel_module}",
            f"cuInit gave {driver.init_error}" if driver.init_error else "CUDA works, but NVML refuses to start",
            severity="error" if driver.init_error else "warning",
        )


def driver_compat_conflict(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.driver.init_error in (_MISMATCH, _NO_FORWARD_COMPAT):
        yield hit(f"cuInit gave {facts.driver.init_error} from {facts.driver.path}")


def fabric_manager_down(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.driver.init_error == _NOT_READY:
        yield hit(f"cuInit gave {_NOT_READY}")


def driver_broken(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    driver = facts.driver
    if driver.state == "failed":
        yield hit(driver.detail)
    elif driver.init_error not in (0, _STUB, _NO_DEVICE, _INVALID_DEVICE):
        # Without the kernel module this is a build machine that happens to have the library.
        yield hit(f"cuInit gave {driver.init_error}", severity="error" if driver.kernel_module else "warning")


def gpu_hidden(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    mask = facts.environment.get("CUDA_VISIBLE_DEVICES")
    if _sees_no_gpu(facts) and mask is not None and facts.driver.physical_gpus != 0:
        count = facts.driver.physical_gpus
        yield hit(f"CUDA_VISIBLE_DEVICES='{mask}'" + (f", and NVML counts {count} on this machine" if count else ""))


def container_no_gpu(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if _sees_no_gpu(facts) and facts.system.container:
        yield hit(f"the driver library loads, and cuInit gave {facts.driver.init_error}")


def gpu_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if _sees_no_gpu(facts):
        yield hit(f"the driver library loads, and cuInit gave {facts.driver.init_error}")


def wsl_linux_driver(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    driver = facts.driver
    if facts.system.wsl and driver.init_error not in (0, _STUB) and "/wsl/" not in driver.path:
        yield hit(f"{driver.path} was loaded instead of the one in /usr/lib/wsl/lib")


def driver_too_old(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if _driver_is_behind(facts) and not major(facts.driver.cuda) == major(facts.toolkit.version) >= 11:
        yield hit(f"the driver supports CUDA {facts.driver.cuda}, and nvcc is {facts.toolkit.version}")


def ptx_newer_than_driver(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if not _driver_is_behind(facts):
        return
    built = targets(facts)
    versions = f"the driver supports CUDA {facts.driver.cuda}, and nvcc is {facts.toolkit.version}"
    on_ptx = [
        gpu
        for gpu in facts.gpus
        if any(arch.compiles_for(gpu.capability) for arch in built)
        and not any(arch.runs_natively_on(gpu.capability) for arch in built)
    ]
    for gpu in on_ptx:
        yield hit(versions, f"{gpu.name} gets only PTX from this build", severity="error", sm=str(gpu.capability))
    if not on_ptx:
        yield hit(versions, "machine code still runs; PTX compiled at load time does not", severity="warning")


def _sees_no_gpu(facts: Facts) -> bool:
    return facts.driver.state == "ok" and not facts.gpus and facts.driver.init_error in (0, _NO_DEVICE, _INVALID_DEVICE)


def _driver_is_behind(facts: Facts) -> bool:
    known = facts.driver.cuda and facts.toolkit.state in USABLE
    return bool(known) and release(facts.driver.cuda) < release(facts.toolkit.version)
