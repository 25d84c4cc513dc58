"""What the loader, and the GPU packages of Python, print."""

from gpudoctor.checks.examples import message

_BUILD_IT_WITH_CUDA = (
    "install its build for CUDA; or build it again where nvcc is found, with FORCE_CUDA=1 if no GPU is visible there"
)

MESSAGES = {
    "cpu-only-package": (
        message(
            "Torch not compiled with CUDA enabled",
            "PyTorch is not linked with support for cuda devices",
            "xFormers was built for ... +cpu)",
            "a CUDA-enabled jaxlib is not installed",
            "module 'torch._C' has no attribute '_cuda_setDevice'",
            "Cannot initialize CUDA without ATen_cuda library",
            "has no attribute 'GpuAllocatorConfig'",
            "Tensorflow is not built with GPU support",
            on="xFormers was built for:\n    PyTorch 2.6.0+cu124 with CUDA 1204 (you have 2.6.0+cpu)",
            not_on="Successfully installed torch-2.6.0+cpu",
        ),
        message(
            "'CUDAExecutionProvider' is not in available provider names",
            "invalid choice: 'cuda' (choose from",
            "CUDA execution provider is not enabled in this build",
            remedy="`pip uninstall onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu`: the two share a folder",
            on="UserWarning: Specified provider 'CUDAExecutionProvider' is not in available provider names.",
            not_on="Applied providers: ['CUDAExecutionProvider', 'CPUExecutionProvider']",
        ),
        message(
            "not compiled with GPU support",
            "not compiled with CUDA",
            "was not compiled with CUDA support",
            "not compiled with GPU offload support",
            "built without CUDA support",
            "compiled without cuBLAS",
            "compiled without CUDA",
            "not been built with CUDA",
            "recompile with CMake option -DUSE_CUDA",
            "recompile with CMake option -DUSE_GPU",
            "device 'GPU' is not supported on this system",
            "No CUDA extension has been built",
            "requires CUDA, which is not available",
            "GPU support is disabled. Compile",
            "Operator .. is not implemented for GPU",
            "Unknown backend GPU",
            "Unknown backend: 'gpu' requested",
            "Unknown backend cuda",
            "invalid value 'cuda' for '--device",
            "was not built with CUDA",
            "wasn't built with CUDA",
            "Tree Learner was not enabled in this build",
            "has no attribute 'StandardGpuResources'",
            "has no attribute 'GpuIndexFlat",
            "Device API cuda is not enabled",
            "Device API gpu is not enabled",
            "implementation for device cuda:0 not found",
            "installed CPU version Paddle",
            "you are using paddlepaddle cpu version",
            "Compile with USE_CUDA=1 to enable GPU usage",
            "Cannot use GPU in CPU-only Caffe",
            "Could not run 'torchvision:: .. with arguments from the 'CUDA' backend",
            "compiled with CPU_ONLY flag",
            "No CUDA support) ",
            remedy=_BUILD_IT_WITH_CUDA,
            on=(
                "NotImplementedError: Could not run 'torchvision::nms' with arguments from the 'CUDA' backend.",
                "MXNetError: Operator _zeros is not implemented for GPU.",
            ),
            not_on="-- Compiled with CUDA support",
        ),
        message(
            "bitsandbytes was compiled without GPU support",
            hint=True,
            remedy="`pip install --upgrade bitsandbytes`; it also takes its CPU library if torch sees no GPU",
            on="UserWarning: The installed version of bitsandbytes was compiled without GPU support.",
            not_on="CUDA SETUP: Loading binary libbitsandbytes_cuda121.so...",
        ),
        # On Windows, the torch that pip installs by default has no CUDA.
        message(
            "\\torch\\cuda\\__init__.py', line .. in _lazy_init",
            hint=True,
            if_cut_short=True,
            on=r'  File "C:\venv\Lib\site-packages\torch\cuda\__init__.py", line 310, in _lazy_init',
            not_on=r'File "C:\venv\torch\cuda\__init__.py", line 310, in _lazy_init' + "\nRuntimeError: bad fork",
        ),
    ),
    "extension-torch-mismatch": (
        message(
            "operator torchvision::nms does not exist",
            "Couldn't load custom C++ ops",
            "No such operator torchvision::",
            "Detected that PyTorch and .. were compiled with different CUDA",
            "module 'torchvision' has no attribute 'extension'",
            on="Detected that PyTorch and TorchAudio were compiled with different CUDA versions.",
            not_on="RuntimeError: operator mine::nms does not exist",
        ),
        message(
            "xFormers was built for",
            hint=True,
            on="xFormers was built for:\n PyTorch 2.3.0+cu121 (you have 2.5.1)",
            not_on="xformers version: 0.0.28",
        ),
    ),
    "extension-not-built": (
        message(
            "Failed to load custom C++ ops",
            "Please compile .. CUDA op",
            "Could not find the bitsandbytes CUDA binary",
            "Configured CUDA binary not found",
            "Required library version not found: libbitsandbytes",
            "CUDA Setup failed despite",
            "Shared library with base name .. not found",
            "CUDA extension not installed",
            "kernels could not be loaded",
            "apex was installed without --c",
            "requires cuda extensions",
            on=(
                "Please compile the sampler's CUDA op first",
                "FileNotFoundError: Shared library with base name 'solver' not found",
            ),
            not_on="Loading extension module fused_adam...",
        ),
    ),
    "binary-mismatch": (
        message(
            "has compiled its custom ops against TensorFlow",
            "cannot import name .. from 'triton.",
            hint=True,
            on="ImportError: cannot import name 'KernelKey' from 'triton.compiler'",
            not_on="ImportError: cannot import name 'Key' from 'tritone'",
        ),
        message(
            "numpy.core.multiarray failed to import",
            "numpy.dtype size changed",
            "numpy.ndarray size changed",
            "compiled using NumPy 1.x cannot be run in",
            "module compiled against API version",
            "_ARRAY_API not found",
            remedy="build or install it again for this NumPy, or go back to the one that it was built for "
            "(`pip install 'numpy<2'`)",
            on="ValueError: numpy.dtype size changed, may indicate binary incompatibility.",
            not_on="ValueError: cannot reshape array of size 8",
        ),
        message(
            "jaxlib is version .. but this version of jax requires",
            "jaxlib version .. is newer than and incompatible with",
            "is not compatible with the installed jaxlib version",
            "Mismatched PJRT plugin PJRT API version",
            remedy="install jax, jaxlib and the plug-in together: `pip install --upgrade 'jax[cuda12]'`",
            on=(
                "RuntimeError: jaxlib is version 0.4.1, but this version of jax requires version >= 0.4.27.",
                "RuntimeError: jaxlib version 0.5.0 is newer than and incompatible with jax version 0.4.30.",
            ),
            not_on="jaxlib: 0.4.30",
        ),
    ),
    "cuda-library-missing": (
        message(
            "CUDA_PATH is set but CUDA wasn't able to be loaded",
            "Failed to create CUDAExecutionProvider",
            "error 126 ... onnxruntime_providers_cuda",
            "ExecutionProvider_Cuda: Failed to load shared library",
            "error 126 ... onnxruntime_providers_tensorrt",
            hint=True,
            remedy="install the CUDA and cuDNN that this onnxruntime is built for, and put their folders on "
            "LD_LIBRARY_PATH; `gpudoctor inspect --python PYTHON` names the file",
            on=tuple(f"LoadLibrary failed with error 126: onnxruntime_providers_{x}.dll" for x in ("cuda", "tensorrt")),
            not_on="Loaded onnxruntime_providers_cuda.dll",
        ),
        message(
            "Cannot dlopen some GPU libraries",
            "The cu .. library was not found",
            "Unable to load cu .. Is it installed",
            "Cannot load cudnn shared library",
            "Cannot load symbol cudnn",
            remedy="install it with CUDA's libraries (`pip install 'tensorflow[and-cuda]'`, or 'jax[cuda12]'); "
            "`gpudoctor inspect --python PYTHON` names the file",
            on=(
                "RuntimeError: The cuFFT library was not found.",
                "RuntimeError: Unable to load cuSOLVER. Is it installed?",
            ),
            not_on="TF-TRT Warning: Could not find TensorRT",
        ),
        message(
            "Can't find libdevice directory",
            "libdevice not found at",
            remedy="name the toolkit that has it: `export XLA_FLAGS=--xla_gpu_cuda_data_dir=/usr/local/cuda`",
            on="error: libdevice not found at ./libdevice.10.bc",
            not_on="Linking with libdevice from: /opt/cuda/nvvm/libdevice",
        ),
    ),
    "cuda-library-version-mismatch": (
        message(
            "but JAX was built against version",
            "Loaded runtime CuDNN library: .. but source was compiled with",
            "cuDNN version incompatibility",
            "Outdated cu .. installation found",
            "cuDNN version mismatch",
            "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH",
            "CUDNN_STATUS_VERSION_MISMATCH",
            "CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED",
            "version 'libcu .. not found (required by",
            "version of CUB in your include path is not compatible",
            "Mismatched NCCL version detected",
            "The engine plan file is not compatible with this version of TensorRT",
            on=(
                "Loaded runtime CuDNN library: 8.1.0 but source was compiled with: 8.6.0.",
                "Outdated cuBLAS installation found.",
                "libcublas.so.11: version `libcublasLt.so.11' not found (required by app)",
            ),
            not_on="Loaded cuDNN version 8907",
        ),
        message(
            "DNN library initialization failed",
            hint=True,
            on="XlaRuntimeError: FAILED_PRECONDITION: DNN library initialization failed.",
            not_on="DNN library initialization took 2 s",
        ),
    ),
    "cudart-missing": (
        message(
            "Library cudart is not initialized",
            "libcudart.so not found",
            on="RuntimeError: Library cudart is not initialized",
            not_on="Library cudart is initialized",
        ),
        message(
            "libcudart.so.{cudart}: cannot open shared object file",
            "libcudart.so: cannot open shared object file",
            on="ImportError: libcudart.so.11.0: cannot open shared object file: No such file or directory",
            not_on="Could not load dynamic library 'x'; dlerror: libcudart.so.12: cannot open shared object file",
        ),
    ),
    "nvrtc-missing": (
        message(
            "libnvrtc.so.{nvrtc_major}: cannot open shared object file",
            "libnvrtc.so: cannot open shared object file",
            "failed to load libnvrtc.so",
            "Failure finding 'libnvrtc.so",
            on="OSError: libnvrtc.so.12: cannot open shared object file: No such file or directory",
            not_on="libnvrtc.so.12 => /opt/cuda/lib64/libnvrtc.so.12",
        ),
    ),
    "nvrtc-builtins-missing": (
        message(
            "failed to open libnvrtc-builtins.so.{nvrtc}",
            "failed to open libnvrtc-builtins",
            "failed to open nvrtc-builtins",
            "libnvrtc-builtins.so .. cannot open shared object",
            on=(
                "nvrtc: error: failed to open libnvrtc-builtins.so.12.1.",
                "libnvrtc-builtins.so.11.8: cannot open shared object file",
            ),
            not_on="nvrtc: error: failed to open the header k.h",
        ),
    ),
    "nvrtc-arch-unsupported": (
        message(
            "invalid value for --gpu-architecture",
            on="nvrtc: error: invalid value for --gpu-architecture (-arch)",
            not_on="nvrtc options: --gpu-architecture=sm_86",
        ),
    ),
    "cupy-duplicated": (
        message(
            "multiple CuPy packages are installed",
            hint=True,
            on="CuPy may not function correctly because multiple CuPy packages are installed in your environment:",
            not_on="Successfully installed cupy-cuda12x-13.3.0",
        ),
    ),
    "nvjitlink-too-old": (
        message(
            "undefined symbol: __nvJitLink .. _{needed_major}_{needed_minor}",
            "symbol __nvJitLink .. not defined in file",
            "undefined reference to '__nvJitLink",
            "may need newer version of nvJitLink",
            on=(
                "libcusparse.so.12: undefined symbol: __nvJitLinkComplete_12_4, version libnvJitLink.so.12",
                "symbol __nvJitLinkAddData_12_1, version libnvJitLink.so.12 not defined in file libnvJitLink.so.12",
            ),
            not_on="libnvJitLink.so.12 => /opt/cuda/lib64/libnvJitLink.so.12",
        ),
    ),
    "libstdcxx-too-old": (
        message(
            "version 'GLIBCXX_{glibcxx}' not found",
            "version 'CXXABI_{cxxabi}' not found",
            on=("libstdc++.so.6: version `GLIBCXX_3.4.32' not found", "version `CXXABI_1.3.15' not found"),
            not_on="libstdc++.so.6 has GLIBCXX_3.4.32",
        ),
    ),
    "glibc-too-old": (
        message(
            "version 'GLIBC_{needed_glibc}' not found",
            "version GLIBC_{needed_glibc} not found",
            on=("libc.so.6: version `GLIBC_2.32' not found (required by ops.so)", "version GLIBC_2.32 not found"),
            not_on="ldd (GNU libc) 2.32, with GLIBC_2.32",
        ),
    ),
    "binary-damaged": (
        message(
            ".so .. : file too short",
            ".so .. : invalid ELF header",
            ".so .. : cannot read file data",
            "ELF load command address/offset not",
            "ELF file's phentsize not",
            "unexpected reloc type",
            on=tuple(
                f"OSError: libk.so.1: {x}" for x in ("file too short", "invalid ELF header", "cannot read file data")
            ),
            not_on="weights.bin: file too short",
        ),
    ),
    "noexec-directory": (
        message(
            "failed to map segment from shared object",
            on="ImportError: /tmp/cache/k.so: failed to map segment from shared object",
            not_on="mapped 3 segments from shared object",
        ),
    ),
    "arch-too-old-for-feature": (
        message(
            "only supports Ampere GPUs or newer",
            "Expected is_sm .. to be true, but got false",
            "is only supported on GPUs with compute capability",
            "fp8e4nv not supported in this arch",
            "fp8e4nv data type is not supported on CUDA arch",
            "too old to be supported by the triton GPU compiler",
            "is not supported for the current GPU. Minimum capability",
            remedy="this GPU lacks the feature: choose a data type or a kernel that it has, or a newer GPU",
            on=(
                "RuntimeError: FlashAttention only supports Ampere GPUs or newer.",
                "RuntimeError: Expected is_sm80 || is_sm90 to be true, but got false.",
            ),
            not_on="Using FlashAttention on an Ampere GPU",
        ),
    ),
}
