"""The driver, and access to GPUs."""

from collections.abc import Iterator

from gpudoctor.checks import tables
from gpudoctor.checks.examples import failed_trial, log, machine, no_gpu
from gpudoctor.model.facts import USABLE, Facts
from gpudoctor.model.options import Options
from gpudoctor.model.rule import RemedyTemplate, Rule, RuleMatch, seen
from gpudoctor.toolchain.archs import dotted
from gpudoctor.toolchain.targets import final_archs
from gpudoctor.toolchain.versions import major, numbers, release

_STUB, _NO_DEVICE, _INVALID_DEVICE, _NOT_READY, _MISMATCH, _NO_FORWARD_COMPAT = 34, 100, 101, 802, 803, 804
_NVML_MISMATCH = 18


def _sees_no_gpu(facts: Facts) -> bool:
    return facts.driver.state == "ok" and not facts.gpus and facts.driver.init_error in (0, _NO_DEVICE, _INVALID_DEVICE)


def _driver_is_behind(facts: Facts) -> bool:
    known = facts.driver.cuda and facts.toolkit.state in USABLE
    return bool(known) and release(facts.driver.cuda) < release(facts.toolkit.version)


def _driver_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    driver, system = facts.driver, facts.system
    if driver.state != "absent":
        return
    if system.wsl:
        yield seen(driver.detail, title="No NVIDIA driver library is on this WSL system's loader path")
    elif system.container:
        yield seen(driver.detail, title="This container has no GPU access: it can build, but not run")
    else:
        yield seen(driver.detail, f"kernel module {driver.kernel_module} is loaded" if driver.kernel_module else "")


DRIVER_MISSING = Rule(
    id="driver-missing",
    severity="info",
    subject="gpu",
    title="No NVIDIA driver: this machine can build, but not run",
    cause="libcuda.so.1 comes with the driver, not with the toolkit.",
    function=_driver_missing,
    blocks_gpu=True,
    supersedes=("driver-too-old",),
    remedy=(
        RemedyTemplate(
            "in a container, start it with --gpus all (docker build never has a GPU)", when={"platform": "container"}
        ),
        RemedyTemplate(
            "in WSL, install the Windows driver, and add /usr/lib/wsl/lib to LD_LIBRARY_PATH", when={"platform": "wsl"}
        ),
        RemedyTemplate(
            "install the driver",
            when={"platform": "native"},
            installs="driver",
        ),
    ),
    sources=("https://github.com/NVIDIA/cuda-python/issues/17",),
    shown_in_rows=True,
    fires_on=(no_gpu(0, driver={"state": "absent"}),),
    silent_on=(machine("gpu=8.6", gpus=(), driver={"state": "absent"}),),
)


def _driver_stub(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.driver.init_error == _STUB:
        yield seen(f"cuInit gave {_STUB} from {facts.driver.path}")


DRIVER_STUB = Rule(
    id="driver-stub",
    subject="gpu",
    title="The toolkit's stub is loaded in place of the driver library",
    cause="The stubs folder is for linking only. At run time every call into it fails with error 34.",
    function=_driver_stub,
    blocks_gpu=True,
    supersedes=("driver-too-old", "driver-missing", "gpu-missing"),
    remedy=(RemedyTemplate("take the stubs folder off LD_LIBRARY_PATH and the loader's configuration"),),
    sources=("https://github.com/numba/numba/issues/9732",),
    fires_on=(
        no_gpu(34),
        log("CUDA driver version is insufficient for CUDA runtime version later: CUDA driver is a stub library"),
    ),
    silent_on=(no_gpu(100),),
)


def _driver_library_mismatch(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    driver = facts.driver
    differ = driver.version and driver.kernel_module and driver.version != driver.kernel_module
    # A forward-compatibility library differs from the module by design, and a container may have it in the system's
    # folder. NVML then still fits the module; after an upgrade it does not.
    is_compat = "compat" in driver.path or (driver.physical_gpus is not None and not driver.nvml_error)
    broken = driver.init_error not in (0, _STUB) and not is_compat
    if driver.nvml_error == _NVML_MISMATCH or (differ and broken):
        yield seen(
            f"the library is {driver.version or 'of another version'}, the kernel module {driver.kernel_module}",
            f"cuInit gave {driver.init_error}" if driver.init_error else "CUDA works, but NVML refuses to start",
            severity="error" if driver.init_error else "warning",
        )


DRIVER_LIBRARY_MISMATCH = Rule(
    id="driver-library-mismatch",
    severity="error",
    subject="gpu",
    title="The driver's libraries[[ ({nvml})]] and its kernel module are different versions",
    cause="They must match to the last digit. An upgrade replaces the libraries while the old module stays loaded.",
    function=_driver_library_mismatch,
    supersedes=("driver-compat-conflict", "driver-broken", "gpu-missing", "container-no-gpu", "gpu-hidden"),
    remedy=(RemedyTemplate("reboot; if it stays, install libraries and module of exactly the same version"),),
    sources=("https://github.com/tinygrad/open-gpu-kernel-modules/issues/47",),
    fires_on=(no_gpu(803, driver={"kernel_module": "620.2", "physical_gpus": None}),),
    silent_on=(machine(driver={"kernel_module": "570.1"}), no_gpu(804, driver={"kernel_module": "570.1"})),
)


def _driver_compat_conflict(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.driver.init_error in (_MISMATCH, _NO_FORWARD_COMPAT):
        yield seen(f"cuInit gave {facts.driver.init_error} from {facts.driver.path}")


DRIVER_COMPAT_CONFLICT = Rule(
    id="driver-compat-conflict",
    severity="error",
    subject="gpu",
    title="The libcuda that is loaded does not fit the kernel's driver (error 803 or 804)",
    cause="Usually an image's forward-compatibility library shadows the host's, on a newer driver or a GPU "
    "without that support.",
    function=_driver_compat_conflict,
    supersedes=("driver-broken",),
    remedy=(
        RemedyTemplate(
            "put the host driver's library folder first on LD_LIBRARY_PATH, or remove the cuda-compat package; the "
            "container toolkit may mount the image's copy among the system's libraries"
        ),
    ),
    sources=("https://github.com/gpustack/gpustack/issues/4678",),
    fires_on=(no_gpu(804), log("Error 804: forward compatibility was attempted on non supported HW")),
    silent_on=(no_gpu(803, driver={"nvml_error": 18}),),
)


def _fabric_manager_down(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.driver.init_error == _NOT_READY:
        yield seen(f"cuInit gave {_NOT_READY}")


FABRIC_MANAGER_DOWN = Rule(
    id="fabric-manager-down",
    severity="error",
    subject="gpu",
    title="The GPUs are not ready: the fabric manager is not running (error 802)",
    cause="On NVSwitch machines, CUDA waits for nvidia-fabricmanager, whose version must be the driver's.",
    function=_fabric_manager_down,
    supersedes=("driver-broken",),
    remedy=(
        RemedyTemplate(
            "install nvidia-fabricmanager at the driver's version[[ ({driver})]], then `systemctl enable --now "
            "nvidia-fabricmanager`"
        ),
    ),
    sources=("https://github.com/pytorch/pytorch/issues/35710",),
    fires_on=(no_gpu(802),),
    silent_on=(no_gpu(803),),
)


def _driver_broken(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    driver = facts.driver
    if driver.state == "failed":
        yield seen(driver.detail)
    elif driver.init_error not in (0, _STUB, _NO_DEVICE, _INVALID_DEVICE):
        # Without the kernel module this is a build machine that happens to have the library.
        yield seen(f"cuInit gave {driver.init_error}", severity="error" if driver.kernel_module else "warning")


DRIVER_BROKEN = Rule(
    id="driver-broken",
    severity="error",
    subject="gpu",
    title="The driver library does not load or start",
    cause="It crashed, or cuInit gave an error that no other rule explains.",
    function=_driver_broken,
    blocks_gpu=True,
    remedy=(RemedyTemplate("see what nvidia-smi and dmesg say; reload nvidia_uvm, reboot, or reinstall the driver"),),
    sources=("https://docs.nvidia.com/cuda/cuda-driver-api/group__CUDA__TYPES.html",),
    fires_on=(no_gpu(999),),
    silent_on=(no_gpu(802),),
)


def _wsl_linux_driver(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    driver = facts.driver
    if facts.system.wsl and driver.init_error not in (0, _STUB) and "/wsl/" not in driver.path:
        yield seen(f"{driver.path} was loaded instead of the one in /usr/lib/wsl/lib")


WSL_LINUX_DRIVER = Rule(
    id="wsl-linux-driver",
    severity="error",
    subject="gpu",
    title="A Linux driver library shadows the one that WSL provides",
    cause="In WSL the Windows driver supplies libcuda. A Linux driver package installed inside it cannot reach "
    "the GPU.",
    function=_wsl_linux_driver,
    supersedes=("driver-broken", "gpu-missing", "container-no-gpu", "container-runtime-broken"),
    remedy=(RemedyTemplate("remove the Linux driver packages, or put /usr/lib/wsl/lib first on LD_LIBRARY_PATH"),),
    sources=("https://docs.nvidia.com/cuda/wsl-user-guide/",),
    fires_on=(no_gpu(system={"wsl": True}),),
    silent_on=(no_gpu(system={"wsl": True}, driver={"path": "/usr/lib/wsl/lib/x"}),),
)


def _gpu_hidden(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    mask = facts.environment.get("CUDA_VISIBLE_DEVICES")
    if _sees_no_gpu(facts) and mask is not None and facts.driver.physical_gpus != 0:
        count = facts.driver.physical_gpus
        yield seen(f"CUDA_VISIBLE_DEVICES='{mask}'" + (f", and NVML counts {count} on this machine" if count else ""))


GPU_HIDDEN = Rule(
    id="gpu-hidden",
    severity="info",
    subject="gpu",
    title="CUDA_VISIBLE_DEVICES hides every GPU",
    cause="An empty value, -1, or an index that does not exist leaves CUDA with no device.",
    function=_gpu_hidden,
    blocks_gpu=True,
    supersedes=("gpu-missing", "container-no-gpu"),
    remedy=(RemedyTemplate("unset CUDA_VISIBLE_DEVICES, or set it to an index that nvidia-smi lists"),),
    sources=("https://docs.nvidia.com/cuda/cuda-programming-guide/05-appendices/environment-variables.html",),
    fires_on=(no_gpu(environment={"CUDA_VISIBLE_DEVICES": ""}),),
    silent_on=(machine(environment={"CUDA_VISIBLE_DEVICES": "0"}),),
)


def _container_no_gpu(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if _sees_no_gpu(facts) and facts.system.container:
        yield seen(f"the driver library loads, and cuInit gave {facts.driver.init_error}")


CONTAINER_NO_GPU = Rule(
    id="container-no-gpu",
    severity="info",
    subject="gpu",
    title="The container was given no GPU",
    cause="A container sees GPUs only through the NVIDIA Container Toolkit, and only when started with them.",
    function=_container_no_gpu,
    blocks_gpu=True,
    supersedes=("gpu-missing",),
    remedy=(
        RemedyTemplate(
            "start it with --gpus all, on a host that has the container toolkit",
            installs="container-toolkit",
        ),
    ),
    sources=("https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/",),
    fires_on=(no_gpu(system={"container": True}),),
    silent_on=(machine(system={"container": True}),),
)


CONTAINER_RUNTIME_BROKEN = Rule(
    id="container-runtime-broken",
    severity="error",
    subject="gpu",
    title="The container toolkit cannot give the container the driver, or has lost it",
    cause="It mounts the host's driver into the container. A driver upgrade, a systemd reload, or a toolkit that is "
    "older than the driver breaks that.",
    supersedes=("gpu-missing", "driver-broken"),
    remedy=(
        RemedyTemplate("see that nvidia-smi works on the host; then restart Docker, and create the container anew"),
        RemedyTemplate("upgrade the container toolkit", installs="container-toolkit"),
    ),
    sources=("https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/troubleshooting.html",),
)

IMAGE_PREDATES_GPU = Rule(
    id="image-predates-gpu",
    severity="error",
    subject="gpu",
    title="The container image is older than the GPU",
    cause="Its libraries have code only for the GPUs of their time.",
    supersedes=("no-kernel-image",),
    remedy=(RemedyTemplate("use a later release of the image"),),
    sources=("https://docs.nvidia.com/deeplearning/frameworks/support-matrix/",),
)


def _gpu_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if _sees_no_gpu(facts):
        yield seen(f"the driver library loads, and cuInit gave {facts.driver.init_error}")


GPU_MISSING = Rule(
    id="gpu-missing",
    severity="info",
    subject="gpu",
    title="The driver sees no GPU",
    cause="There is none, it is hidden, or its kernel module is not loaded.",
    function=_gpu_missing,
    blocks_gpu=True,
    remedy=(RemedyTemplate("check nvidia-smi, CUDA_VISIBLE_DEVICES, and that you may open /dev/nvidia*"),),
    sources=("https://docs.nvidia.com/cuda/cuda-driver-api/group__CUDA__TYPES.html",),
    fires_on=(no_gpu(),),
    silent_on=(no_gpu(environment={"CUDA_VISIBLE_DEVICES": "-1"}),),
)

GPU_BUSY = Rule(
    id="gpu-busy",
    subject="gpu",
    title="The GPU has no room for one more program",
    cause="Other processes hold its memory, or it is in exclusive mode. That says nothing against the toolchain.",
    trial_log=("cudaErrorMemoryAllocation", "cudaErrorDevicesUnavailable"),
    blocks_gpu=True,
    remedy=(RemedyTemplate("wait, or choose another GPU with CUDA_VISIBLE_DEVICES"),),
    sources=("https://docs.nvidia.com/cuda/cuda-runtime-api/group__CUDART__TYPES.html",),
    fires_on=(failed_trial("stdlib", "GPU 0: error 2, cudaErrorMemoryAllocation: out of memory", "run-failed"),),
    silent_on=(failed_trial("stdlib", "GPU 0: error 700, cudaErrorIllegalAddress", "run-failed"),),
)


def _driver_gpu_unsupported(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    branch = major(facts.driver.version)
    # A driver that shows a GPU has it, whatever the table says.
    for gpu in facts.gpus if branch and not facts.can_launch else ():
        first, last = tables.branches_with(gpu.capability)
        if branch < first:
            yield seen(f"a {dotted(gpu.capability)} GPU needs driver {first} or later", suitable=f"{first} or later")
        elif last and branch > last:
            yield seen(f"the last driver with a {dotted(gpu.capability)} GPU is {last}", suitable=str(last))


DRIVER_GPU_UNSUPPORTED = Rule(
    id="driver-gpu-unsupported",
    severity="error",
    subject="gpu",
    title="The driver[[ ({driver})]] does not have this GPU[[ ({gpu})]]",
    cause="Each driver branch has an oldest and a newest GPU. 470 is the last with Kepler, and 580 the last with "
    "Maxwell, Pascal and Volta.",
    function=_driver_gpu_unsupported,
    remedy=(RemedyTemplate("install a driver of a branch that has the GPU[[ ({suitable})]]"),),
    sources=("https://docs.nvidia.com/datacenter/tesla/drivers/cuda-toolkit-driver-and-architecture-matrix.html",),
    fires_on=(machine("driver=590 gpu=6.1 nvcc=12.6"), machine("driver=535 gpu=12.0 nvcc=12.2")),
    silent_on=(machine("driver=580 gpu=6.1 nvcc=12.6"), machine("driver=540 gpu=8.7 nvcc=12.2")),
)


def _driver_too_old(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    driver, cuda, own = facts.driver, facts.toolkit.version, numbers(facts.driver.version)
    if _driver_is_behind(facts) and not major(driver.cuda) == major(cuda) >= 11:
        yield seen(f"the driver supports CUDA {driver.cuda}, and nvcc is {cuda}")
    elif _driver_is_behind(facts) and own < numbers(tables.least_driver(cuda) or "")[: len(own)]:
        yield seen(f"the driver is {driver.version}, and nvcc is {cuda}")


DRIVER_TOO_OLD = Rule(
    id="driver-too-old",
    severity="error",
    subject="gpu",
    title="The driver[[ ({driver})]] is too old for the CUDA runtime[[ {cuda}]]",
    cause="CUDA 11 needs driver 450.80.02, CUDA 12 needs 525, and CUDA 13 needs 580. The runtime says the same when "
    "there is no driver at all.",
    function=_driver_too_old,
    supersedes=("ptx-newer-than-driver",),
    remedy=(
        RemedyTemplate(
            "upgrade the driver[[ to {least_driver} or later]][[, but not past {last_driver}, this GPU's last]]",
            when={"driver_can_suit": "yes"},
            installs="driver",
        ),
        RemedyTemplate(
            "on a data-centre GPU, keep the driver, and put the compatibility library first on LD_LIBRARY_PATH",
            when={"driver_can_suit": "yes"},
            installs="cuda-compat",
        ),
        RemedyTemplate(
            "build with an older toolkit[[ (CUDA {driver_cuda})]]",
            installs="toolkit",
        ),
    ),
    sources=("https://docs.nvidia.com/deploy/cuda-compatibility/minor-version-compatibility.html",),
    fires_on=(machine("driver=575 nvcc=13.0"), machine("driver=450.51 nvcc=11.4")),
    silent_on=(machine("driver=525 nvcc=12.9"), machine("driver=450.80.02 nvcc=11.4")),
)


def _ptx_newer_than_driver(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if not _driver_is_behind(facts):
        return
    built = final_archs(facts)
    versions = f"the driver supports CUDA {facts.driver.cuda}, and nvcc is {facts.toolkit.version}"
    on_ptx = [
        gpu
        for gpu in facts.gpus
        if any(arch.compiles_for(gpu.capability) for arch in built)
        and not any(arch.runs_natively_on(gpu.capability, facts.toolkit.version) for arch in built)
    ]
    for gpu in on_ptx:
        yield seen(versions, f"{gpu.name} gets only PTX from this build", severity="error", sm=str(gpu.capability))
    if not on_ptx:
        yield seen(versions, "machine code still runs; PTX compiled at load time does not", severity="warning")


PTX_NEWER_THAN_DRIVER = Rule(
    id="ptx-newer-than-driver",
    severity="error",
    subject="gpu",
    title="The driver[[ ({driver})]] cannot compile PTX from nvcc[[ {nvcc}]]",
    cause="Minor-version compatibility covers machine code only. PTX needs a driver as new as the toolkit.",
    function=_ptx_newer_than_driver,
    supersedes=("toolkit-mixed",),
    remedy=(
        RemedyTemplate("build machine code for every GPU that will run it[[ (--arch {sm})]]"),
        RemedyTemplate(
            "upgrade the driver[[ to {paired_driver} or later]][[, but not past {last_driver}, this GPU's last]]",
            when={"driver_can_suit": "yes"},
        ),
        RemedyTemplate("build with an older toolkit[[ (CUDA {driver_cuda})]]"),
    ),
    sources=("https://github.com/NVIDIA/nvbandwidth/issues/40",),
    fires_on=(
        machine("driver=535 nvcc=12.4"),
        log("ptxas application ptx input, line 9; fatal   : Unsupported .version 8.7; current version is '8.4'"),
    ),
    silent_on=(machine("driver=550 nvcc=12.4"),),
)
