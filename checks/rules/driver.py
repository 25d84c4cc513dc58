"""The driver, and access to GPUs."""

import functools
from collections.abc import Iterator

from gpudoctor.checks import tables
from gpudoctor.checks.examples import failed_trial, log, machine, message, no_gpu
from gpudoctor.model.facts import USABLE, Facts
from gpudoctor.model.options import Options
from gpudoctor.model.rule import RemedyTemplate, Rule, RuleMatch, seen
from gpudoctor.toolchain.archs import dotted
from gpudoctor.toolchain.targets import final_archs
from gpudoctor.toolchain.versions import major, numbers, release

_rule = functools.partial(Rule, subject="gpu")
_ON_THE_HOST = (
    "see that nvidia-smi works on the host; if it does, use Docker Engine from Docker's packages, as Docker Desktop "
    "for Linux and the snap cannot see the driver"
)
_OLDER_TOOLKIT = (
    RemedyTemplate("build with an older toolkit (CUDA {older_cuda})", installs="toolkit={older_cuda}"),
    RemedyTemplate(
        "take a build for a CUDA no newer than the one that `nvidia-smi` shows[[ ({driver_cuda})]]",
        when={"driver_age": "unknown"},
    ),
    RemedyTemplate(
        "the driver has CUDA {driver_cuda}, which is enough for nvcc {nvcc}, so look for a part of the program that "
        "another toolkit built: `gpudoctor inspect PROGRAM` names it",
        when={"driver_age": "current"},
    ),
)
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


DRIVER_MISSING = _rule(
    id="driver-missing",
    severity="info",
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
    look_alikes=("container-no-gpu",),
    sources=("https://github.com/NVIDIA/cuda-python/issues/17",),
    shown_in_rows=True,
    messages=(
        message(
            "libcuda.so.1: cannot open shared object file",
            "libcuda.so: cannot open shared object file",
            "Failed to dlopen libcuda.so",
            "Found no NVIDIA driver on your system",
            "libcuda.so cannot found",
            "CUDA driver library cannot be found",
            "couldn't communicate with the NVIDIA driver",
            "NVML Shared Library Not Found",
            "NVMLError_DriverNotLoaded",
            "nvml error: driver not loaded",
            "Cannot load libcuda.so",
            "Cannot load nvcuda.dll",
            "could not load NVML library",
            on="./app: error while loading shared libraries: libcuda.so.1: cannot open shared object file",
            not_on="libcuda.so.1 => /usr/lib/x86_64-linux-gnu/libcuda.so.1 (0x00007f)",
        ),
        message(
            "failed call to cuInit: UNKNOWN ERROR (303)",
            "The NVIDIA Driver was not detected",
            hint=True,
            on="E cuda_driver.cc:265] failed call to cuInit: UNKNOWN ERROR (303)",
            not_on="I cuda_driver.cc:265] call to cuInit took 303 ms",
        ),
        message(
            "nvidia-container-cli: initialization error: load library failed",
            remedy=_ON_THE_HOST,
            on="nvidia-container-cli: initialization error: load library failed: libnvidia-ml.so.1: cannot open",
            not_on="nvidia-container-cli --load-kmods configure --device=all",
        ),
    ),
    fires_on=(no_gpu(0, driver={"state": "absent"}),),
    silent_on=(machine("gpu=8.6", gpus=(), driver={"state": "absent"}),),
)


def _driver_stub(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.driver.init_error == _STUB:
        yield seen(f"cuInit gave {_STUB} from {facts.driver.path}")


DRIVER_STUB = _rule(
    id="driver-stub",
    title="The toolkit's stub is loaded in place of the driver library",
    cause="The stubs folder is for linking only. At run time every call into it fails with error 34.",
    function=_driver_stub,
    blocks_gpu=True,
    supersedes=("driver-too-old", "driver-missing", "gpu-missing"),
    remedy=(RemedyTemplate("take the stubs folder off LD_LIBRARY_PATH and the loader's configuration"),),
    statuses=(34,),
    sources=("https://github.com/numba/numba/issues/9732",),
    messages=(
        message(
            "CUDA driver is a stub library",
            "CUDA_ERROR_STUB_LIBRARY",
            "cudaErrorStubLibrary",
            "CudaAPIError: [34]",
            "Mapped libcuda.so paths: ... /stubs/libcuda.so",
            on="Mapped libcuda.so paths:\n  /opt/cuda/lib64/stubs/libcuda.so",
            not_on=(
                "errors.cpp:12:10: warning: enumeration value 'cudaErrorStubLibrary' not handled in switch",
                '    case cudaErrorStubLibrary: return "stub";',
            ),
        ),
    ),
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


DRIVER_LIBRARY_MISMATCH = _rule(
    id="driver-library-mismatch",
    severity="error",
    title="The driver's libraries[[ ({nvml})]] and its kernel module are different versions",
    cause="They must match to the last digit. An upgrade replaces the libraries while the old module stays loaded.",
    function=_driver_library_mismatch,
    supersedes=("driver-compat-conflict", "driver-broken", "gpu-missing", "container-no-gpu", "gpu-hidden"),
    remedy=(RemedyTemplate("reboot; if it stays, install libraries and module of exactly the same version"),),
    sources=("https://github.com/tinygrad/open-gpu-kernel-modules/issues/47",),
    messages=(
        message(
            "Driver/library version mismatch .. NVML library version: {nvml}",
            "Driver/library version mismatch",
            "NVML_ERROR_LIB_RM_VERSION_MISMATCH",
            "NVRM: API mismatch",
            "does not match DSO version",
            "RM has detected an NVML/RM version mismatch",
            on="Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 550.90",
            not_on="kernel version seems to match DSO: 550.90.7",
        ),
    ),
    fires_on=(no_gpu(803, driver={"kernel_module": "620.2", "physical_gpus": None}),),
    silent_on=(machine(driver={"kernel_module": "570.1"}), no_gpu(804, driver={"kernel_module": "570.1"})),
)


def _driver_compat_conflict(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.driver.init_error in (_MISMATCH, _NO_FORWARD_COMPAT):
        yield seen(f"cuInit gave {facts.driver.init_error} from {facts.driver.path}")


DRIVER_COMPAT_CONFLICT = _rule(
    id="driver-compat-conflict",
    severity="error",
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
    statuses=(803, 804),
    sources=("https://github.com/gpustack/gpustack/issues/4678",),
    messages=(
        message(
            "system has unsupported display driver / cuda driver combination",
            "forward compatibility was attempted on non supported HW",
            "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
            "cudaErrorSystemDriverMismatch",
            "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE",
            "cudaErrorCompatNotSupportedOnDevice",
            on="Error 803: system has unsupported display driver / cuda driver combination",
            not_on="NOTE: CUDA Forward Compatibility mode ENABLED.",
        ),
    ),
    fires_on=(no_gpu(804), log("Error 804: forward compatibility was attempted on non supported HW")),
    silent_on=(no_gpu(803, driver={"nvml_error": 18}),),
)


def _fabric_manager_down(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if facts.driver.init_error == _NOT_READY:
        yield seen(f"cuInit gave {_NOT_READY}")


FABRIC_MANAGER_DOWN = _rule(
    id="fabric-manager-down",
    severity="error",
    title="The GPUs are not ready: the fabric manager is not running (error 802)",
    cause="On NVSwitch machines, CUDA waits for nvidia-fabricmanager, whose version must be the driver's.",
    function=_fabric_manager_down,
    supersedes=("driver-broken",),
    remedy=(
        RemedyTemplate(
            "install nvidia-fabricmanager at the driver's version[[ ({driver})]], and then start it",
            command="systemctl enable --now nvidia-fabricmanager",
        ),
    ),
    statuses=(802,),
    sources=("https://github.com/pytorch/pytorch/issues/35710",),
    messages=(
        message(
            ": system not yet initialized",
            "-> system not yet initialized",
            "(system not yet initialized",
            "'system not yet initialized",
            "CUDA_ERROR_SYSTEM_NOT_READY",
            "cudaErrorSystemNotReady",
            on="cudaGetDeviceCount returned 802\n-> system not yet initialized",
            not_on=("logging system not yet initialized", "error: file system not yet initialized"),
        ),
    ),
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


DRIVER_BROKEN = _rule(
    id="driver-broken",
    severity="error",
    title="The driver library does not load or start",
    cause="It crashed, or cuInit gave an error that no other rule explains.",
    function=_driver_broken,
    blocks_gpu=True,
    remedy=(RemedyTemplate("see what nvidia-smi and dmesg say; reload nvidia_uvm, reboot, or reinstall the driver"),),
    statuses=(30, 999),
    look_alikes=("driver-missing", "gpu-hidden", "container-no-gpu", "gpu-missing"),
    sources=("https://docs.nvidia.com/cuda/cuda-driver-api/group__CUDA__TYPES.html",),
    messages=(
        message(
            "CUDA unknown error - this may be due to",
            "CUDA driver initialization failed",
            "cuInit(0) failed -> CUDA_ERROR_UNK",
            "cuInit: CUDA_ERROR_UNKNOWN",
            "cuInit results in CUDA_ERROR_UNKNOWN",
            "initializing CUDA: CUDA_ERROR_UNKNOWN",
            "failed to initialize CUDA: unknown error",
            "cuInit failed: unknown error",
            "driver library init failure: 999",
            "initialization error: driver error: failed to process request",
            "initialization error: cuda error: unknown",
            "GPU has fallen off the bus",
            "Unable to determine the device handle for GPU",
            on="UserWarning: CUDA initialization: CUDA unknown error - this may be due to an incorrect environment",
            not_on="RuntimeError: cuDNN error: unknown algorithm",
        ),
        message(
            "CUDA ... error unknown error",
            "CUDA error: unknown error",
            "CUDA_ERROR_UNKNOWN",
            "cudaErrorUnknown",
            hint=True,
            on="RuntimeError: CUDA call cudaSetDevice(0) gave the error unknown error",
            not_on="ffmpeg: unknown error",
        ),
    ),
    fires_on=(no_gpu(999),),
    silent_on=(no_gpu(802),),
)


def _wsl_linux_driver(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    driver = facts.driver
    if facts.system.wsl and driver.init_error not in (0, _STUB) and "/wsl/" not in driver.path:
        yield seen(f"{driver.path} was loaded instead of the one in /usr/lib/wsl/lib")


WSL_LINUX_DRIVER = _rule(
    id="wsl-linux-driver",
    severity="error",
    title="A Linux driver library shadows the one that WSL provides",
    cause="In WSL the Windows driver supplies libcuda. A Linux driver package installed inside it cannot reach "
    "the GPU.",
    function=_wsl_linux_driver,
    supersedes=("driver-broken", "gpu-missing", "container-no-gpu", "container-runtime-broken"),
    remedy=(RemedyTemplate("remove the Linux driver packages, or put /usr/lib/wsl/lib first on LD_LIBRARY_PATH"),),
    sources=("https://docs.nvidia.com/cuda/wsl-user-guide/",),
    messages=(
        message(
            "mount error: file creation failed ... .so.1: file exists",
            remedy="the image has a copy of the driver's libraries: remove libcuda.so.1 and libnvidia-*.so.1 from it",
            on="nvidia-container-cli: mount error: file creation failed: /merged/libcuda.so.1: file exists",
            not_on="mkdir: cannot create directory 'build': File exists",
        ),
    ),
    fires_on=(no_gpu(system={"wsl": True}),),
    silent_on=(no_gpu(system={"wsl": True}, driver={"path": "/usr/lib/wsl/lib/x"}),),
)


def _gpu_hidden(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    mask = facts.environment.get("CUDA_VISIBLE_DEVICES")
    if _sees_no_gpu(facts) and mask is not None and facts.driver.physical_gpus != 0:
        count = facts.driver.physical_gpus
        yield seen(f"CUDA_VISIBLE_DEVICES='{mask}'" + (f", and NVML counts {count} on this machine" if count else ""))


GPU_HIDDEN = _rule(
    id="gpu-hidden",
    severity="info",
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


CONTAINER_NO_GPU = _rule(
    id="container-no-gpu",
    severity="info",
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
    messages=(
        message(
            "could not select device driver .. with capabilities",
            "unknown or invalid runtime name: nvidia",
            "Unknown runtime specified nvidia",
            "unresolvable CDI devices nvidia.com/gpu",
            "no runtime for 'nvidia' is configured",
            "nvidia-container-runtime-hook': executable file not found",
            "nvidia-container-runtime: no such file or directory",
            "failed to discover GPU vendor from CDI",
            on='docker: Error response from daemon: could not select device driver "" with capabilities: [[gpu]].',
            not_on="Runtimes: io.containerd.runc.v2 nvidia runc",
        ),
    ),
    fires_on=(no_gpu(system={"container": True}),),
    silent_on=(machine(system={"container": True}),),
)


CONTAINER_RUNTIME_BROKEN = _rule(
    id="container-runtime-broken",
    severity="error",
    title="The container toolkit cannot give the container the driver, or has lost it",
    cause="It mounts the host's driver into the container. A driver upgrade, a systemd reload, or a toolkit that is "
    "older than the driver breaks that.",
    supersedes=("gpu-missing", "driver-broken"),
    remedy=(
        RemedyTemplate("see that nvidia-smi works on the host; then restart Docker, and create the container anew"),
        RemedyTemplate("upgrade the container toolkit", installs="container-toolkit"),
    ),
    sources=("https://docs.nvidia.com/datacenter/cloud-native/container-toolkit/latest/troubleshooting.html",),
    messages=(
        message(
            "nvidia-container-cli: mount error",
            "nvidia-container-cli: ldcache error",
            "nvidia-container-cli: container error",
            "nvidia-container-cli: detection error: nvml error: unknown",
            "nvidia-container-runtime did not terminate successfully",
            "no such volume: nvidia_driver",
            "error executing hook `/usr/bin/nvidia-",
            "Failed to initialize NVML: Unknown Error",
            "Failed to initialize NVML: Insufficient Permissions",
            "Error 500: named symbol not found",
            on="nvidia-container-cli: mount error: failed to add device rules: operation not permitted",
            not_on="nvidia-container-cli: version 1.17.0",
        ),
    ),
)

IMAGE_PREDATES_GPU = _rule(
    id="image-predates-gpu",
    severity="error",
    title="The container image is older than the GPU",
    cause="Its libraries have code only for the GPUs of their time.",
    supersedes=("no-kernel-image",),
    remedy=(RemedyTemplate("use a later release of the image"),),
    sources=("https://docs.nvidia.com/deeplearning/frameworks/support-matrix/",),
    messages=(
        message(
            "which is not yet supported in this version of the container",
            "No supported GPU(s) detected to run this",
            on="WARNING: Detected NVIDIA H200 GPU, which is not yet supported in this version of the container",
            not_on="NVIDIA Release 24.05 (build 91431255)",
        ),
    ),
)


def _gpu_missing(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    if _sees_no_gpu(facts):
        yield seen(f"the driver library loads, and cuInit gave {facts.driver.init_error}")


GPU_MISSING = _rule(
    id="gpu-missing",
    severity="info",
    title="The driver sees no GPU",
    cause="There is none, it is hidden, or its kernel module is not loaded.",
    function=_gpu_missing,
    blocks_gpu=True,
    remedy=(RemedyTemplate("check nvidia-smi, CUDA_VISIBLE_DEVICES, and that you may open /dev/nvidia*"),),
    statuses=(38, 100),
    look_alikes=("driver-missing", "driver-broken", "cpu-only-package"),
    is_found_by_inspect=True,
    sources=("https://docs.nvidia.com/cuda/cuda-driver-api/group__CUDA__TYPES.html",),
    messages=(
        message(
            "no CUDA-capable device is detected",
            "CUDA_ERROR_NO_DEVICE",
            "cudaErrorNoDevice",
            "No CUDA GPUs are available",
            "WSL environment detected but no adapters were found",
            "GPU access blocked by the operating system",
            on="RuntimeError: No CUDA GPUs are available",
            not_on=("test_sum SKIPPED (No CUDA GPUs are available)", "  if (status == cudaErrorNoDevice) {"),
        ),
    ),
    fires_on=(no_gpu(),),
    silent_on=(no_gpu(environment={"CUDA_VISIBLE_DEVICES": "-1"}),),
)

GPU_BUSY = _rule(
    id="gpu-busy",
    title="The GPU has no room for one more program",
    cause="Other processes hold its memory, or it is in exclusive mode. That says nothing against the toolchain.",
    trial_log=("cudaErrorMemoryAllocation", "cudaErrorDevicesUnavailable"),
    blocks_gpu=True,
    remedy=(RemedyTemplate("wait, or choose another GPU with CUDA_VISIBLE_DEVICES"),),
    statuses=(46,),
    sources=("https://docs.nvidia.com/cuda/cuda-runtime-api/group__CUDART__TYPES.html",),
    messages=(
        message(
            "CUDA-capable devices are busy or unavailable",
            "CUDA-capable device(s) is/are busy or unavailable",
            "CUDA_ERROR_DEVICE_UNAVAILABLE",
            on="RuntimeError: CUDA error: all CUDA-capable devices are busy or unavailable",
            not_on="OSError: [Errno 16] Device or resource busy",
        ),
    ),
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


DRIVER_GPU_UNSUPPORTED = _rule(
    id="driver-gpu-unsupported",
    severity="error",
    title="The driver[[ ({driver})]] does not have this GPU[[ ({gpu})]]",
    cause="Each driver branch has an oldest and a newest GPU. 470 is the last with Kepler, and 580 the last with "
    "Maxwell, Pascal and Volta.",
    function=_driver_gpu_unsupported,
    remedy=(RemedyTemplate("install a driver of a branch that has the GPU[[ ({suitable})]]"),),
    sources=("https://docs.nvidia.com/datacenter/tesla/drivers/cuda-toolkit-driver-and-architecture-matrix.html",),
    messages=(
        message(
            "is supported through the NVIDIA {suitable}.xx Legacy drivers",
            "requires use of the NVIDIA open kernel modules",
            on="NVRM: The GPU in this system is supported through the NVIDIA 470.xx Legacy drivers.",
            not_on="NVRM: loading NVIDIA UNIX x86_64 Kernel Module  470.256.02",
        ),
    ),
    fires_on=(machine("driver=590 gpu=6.1 nvcc=12.6"), machine("driver=535 gpu=12.0 nvcc=12.2")),
    silent_on=(machine("driver=580 gpu=6.1 nvcc=12.6"), machine("driver=540 gpu=8.7 nvcc=12.2")),
)


def _driver_too_old(facts: Facts, options: Options) -> Iterator[RuleMatch]:
    driver, cuda, own = facts.driver, facts.toolkit.version, numbers(facts.driver.version)
    if _driver_is_behind(facts) and not major(driver.cuda) == major(cuda) >= 11:
        yield seen(f"the driver supports CUDA {driver.cuda}, and nvcc is {cuda}")
    elif _driver_is_behind(facts) and own < numbers(tables.least_driver(cuda) or "")[: len(own)]:
        yield seen(f"the driver is {driver.version}, and nvcc is {cuda}")


DRIVER_TOO_OLD = _rule(
    id="driver-too-old",
    severity="error",
    title="The driver[[ ({driver})]] is too old for the CUDA runtime[[ {newer_cuda}]]",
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
            "on a data-centre GPU, keep the driver, and put the compatibility library of CUDA {compat_cuda} first on "
            "LD_LIBRARY_PATH",
            when={"driver_can_suit": "yes"},
            installs="compat={compat_cuda}",
        ),
        *_OLDER_TOOLKIT,
    ),
    statuses=(35, 36),
    is_found_by_inspect=True,
    repair=("toolkit",),
    sources=("https://docs.nvidia.com/deploy/cuda-compatibility/minor-version-compatibility.html",),
    messages=(
        message(
            "CUDA driver version is insufficient",
            "cudaErrorInsufficientDriver",
            "CUDA_ERROR_INSUFFICIENT_DRIVER",
            "NVIDIA Insufficient driver",
            "The NVIDIA driver on your system is too old",
            "unsatisfied condition: cuda>={cuda}",
            "API call is not supported in the installed CUDA driver",
            "cudaErrorCallRequiresNewerDriver",
            "Driver does not support the required nvenc API version",
            "is missing from CUDA shared library",
            "This container was built for NVIDIA Driver Release",
            on="nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.6, please update your driver",
            not_on="CUDA Driver Version / Runtime Version 12.4 / 12.4",
        ),
    ),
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


PTX_NEWER_THAN_DRIVER = _rule(
    id="ptx-newer-than-driver",
    severity="error",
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
        *_OLDER_TOOLKIT,
    ),
    statuses=(222,),
    is_found_by_inspect=True,
    repair=("toolkit",),
    sources=("https://github.com/NVIDIA/nvbandwidth/issues/40",),
    messages=(
        message(
            "PTX was compiled with an unsupported toolchain",
            "cudaErrorUnsupportedPtxVersion",
            "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
            "ptxas application ptx input .. Unsupported .version",
            on="ptxas application ptx input, line 9; fatal   : Unsupported .version 8.5; current version is '8.2'",
            not_on="ptxas application ptx input, line 90; error   : Unknown symbol 'tile'",
        ),
    ),
    fires_on=(
        machine("driver=535 nvcc=12.4"),
        log("ptxas application ptx input, line 9; fatal   : Unsupported .version 8.7; current version is '8.4'"),
    ),
    silent_on=(machine("driver=550 nvcc=12.4"),),
)
