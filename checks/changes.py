"""Names that a release of CUDA, cuDNN or torch removed or changed. docs/project.md says where they come from.

A name here is only a suspect: it is a fault when a compiler fails on it.
"""

import functools
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from gpudoctor.model.facts import Facts
from gpudoctor.toolchain.versions import release

# A "signature" is a name that still exists, so that an error about it need not hold the name.
Kind = Literal["name", "member", "signature", "header", "library"]


class Change(NamedTuple):
    """Some names, as a pattern, and what to write in their place."""

    since: str
    names: str
    instead: str
    kind: Kind = "name"
    of: str = "CUDA"
    # For a name that other headers no longer bring with them: the one that declares it.
    header: str = ""
    # For a member: the type that had it.
    owner: str = ""
    # It is still there for this older architecture, whose PTX newer GPUs run.
    kept_for: str = ""


def _property(name: str, instead: str) -> Change:
    return Change("13.0", name, instead, "member", owner="cudaDeviceProp")


def _attribute(name: str, attribute: str) -> Change:
    return _property(name, f"cudaDeviceGetAttribute(&value, cudaDevAttr{attribute}, device)")


def _unincluded(names: str, header: str) -> Change:
    return Change("12.0", names, f"#include <{header}>", header=header)


_EDGE_FUNCTIONS = "Graph(AddNode|GetEdges|(Add|Remove)Dependencies|NodeGet(Dependencies|DependentNodes))"
_CAPTURE_FUNCTIONS = "Stream(GetCaptureInfo|UpdateCaptureDependencies)"
_SPARSE = "cusparse[SDCZX]"

CHANGES = (
    # The runtime
    Change("10.1", "cuda(ConfigureCall|SetupArgument)", "cudaLaunchKernel"),
    Change("11.0", "memoryType|isManaged", "the member `type`", "member", owner="cudaPointerAttributes"),
    Change(
        "12.0",
        "texture|textureReference|cuda(BindTexture(2D|ToArray|ToMipmappedArray)?|UnbindTexture|GetTextureReference)",
        "a cudaTextureObject_t, from cudaCreateTextureObject",
    ),
    Change(
        "12.0",
        "surface|surfaceReference|cuda(BindSurfaceToArray|GetSurfaceReference)",
        "a cudaSurfaceObject_t, from cudaCreateSurfaceObject",
    ),
    Change("12.0", "cudaProfilerInitialize", "nothing: delete the call"),
    Change("12.0", "cudaDevicePropDontCare", "a struct of zeros"),
    Change("13.0", "cudaThreadSynchronize", "cudaDeviceSynchronize"),
    Change("13.0", "cudaThreadExit", "cudaDeviceReset"),
    Change("13.0", "cudaThread[GS]et(Limit|CacheConfig)", "the function that has cudaDevice for cudaThread"),
    _attribute("clockRate", "ClockRate"),
    _attribute("memoryClockRate", "MemoryClockRate"),
    _attribute("computeMode", "ComputeMode"),
    _attribute("kernelExecTimeoutEnabled", "KernelExecTimeout"),
    _attribute("singleToDoublePrecisionPerfRatio", "SingleToDoublePrecisionPerfRatio"),
    _property("deviceOverlap", "asyncEngineCount > 0"),
    _property("maxTexture1DLinear", "cudaDeviceGetTexture1DLinearMaxWidth"),
    _property("cooperativeMultiDeviceLaunch", "cooperativeLaunch, with one launch for each GPU"),
    Change("13.0", "cu(da)?MemAdvise", "a memory location, {type, id}, in place of the device", "signature"),
    Change(
        "13.0",
        "cu(da)?MemPrefetchAsync",
        "a memory location, {type, id}, and flags in place of the device",
        "signature",
    ),
    Change(
        "13.0",
        f"cu(da)?({_EDGE_FUNCTIONS}|{_CAPTURE_FUNCTIONS})",
        "one more argument before the count: the edge data, or NULL",
        "signature",
    ),
    Change(
        "13.0",
        f"cuda({_EDGE_FUNCTIONS}|{_CAPTURE_FUNCTIONS}|MemAdvise|MemPrefetchAsync|GetDeviceProperties)_v[23]",
        "the name without its suffix",
    ),
    Change("13.0", "cudaMemcpy(3D)?BatchAsync", "the same call without failIdx", "signature"),
    Change(
        "13.0", "cudaLaunchCooperativeKernelMultiDevice|cudaLaunchParams|this_multi_grid", "one launch for each GPU"
    ),
    Change("13.0", "cudaSetDoubleFor(Device|Host)", "nothing: delete the call"),
    Change(
        "13.0",
        r"(cuda_(texture|surface)_types|texture_fetch_functions|surface_functions)\.h",
        "<cuda_runtime.h>",
        "header",
    ),
    # The driver
    Change("12.0", "cuGetProcAddress", "a fifth argument, which may be NULL", "signature"),
    Change("12.0", "cuGraphExecUpdate", "a CUgraphExecUpdateResultInfo as the last argument", "signature"),
    Change("12.0", "cuGraphInstantiate(_v2)?", "cuGraphInstantiateWithFlags", "signature"),
    Change("13.0", "cuCtxCreate(_v[23])?", "cuCtxCreate(&context, NULL, flags, device)", "signature"),
    Change("13.0", "PFN_cu[A-Za-z0-9]+", "the type with a version, such as PFN_cuTensorMapEncodeTiled_v12000"),
    # Device code, from sm_70 on
    Change(
        "9.0", "__shfl(_up|_down|_xor)?|__any|__all|__ballot", "the _sync form, with a mask", "signature", kept_for="60"
    ),
    # The libraries
    Change("12.0", "CUBLASLT_MATMUL_PREF_(MATH_MODE|EPILOGUE|POINTER_MODE)_MASK", "CUBLASLT_MATMUL_PREF_IMPL_MASK"),
    Change("13.0", r"CUBLASLT_MATMUL_DESC_ATOMIC_SYNC_\w+", "nothing: delete it"),
    Change("11.0", rf"{_SPARSE}(csrmv(_mp)?|hybmv)|cusparse(Create|Destroy)?HybMat(_t)?", "cusparseSpMV"),
    Change("11.0", f"{_SPARSE}csrmm2?", "cusparseSpMM"),
    Change("11.0", f"{_SPARSE}csrgemm(Nnz)?", "cusparseSpGEMM"),
    Change("11.0", f"{_SPARSE}(csrgeam(Nnz)?|gtsv(_nopivot|StridedBatch)?|csric0|csrilu0)", "the form with a 2"),
    Change("11.0", f"{_SPARSE}csr2csc|cusparseCsr2cscEx", "cusparseCsr2cscEx2"),
    Change("11.0", rf"{_SPARSE}csrs[vm]_(analysis|solve)|cusparse\w*SolveAnalysisInfo(_t)?", "cusparseSpSV or SpSM"),
    Change("12.0", rf"{_SPARSE}csrs[vm]2_\w+|csrs[vm]2Info_t|cusparse\w+Csrs[vm]2Info", "cusparseSpSV or SpSM"),
    Change("12.0", rf"{_SPARSE}csrgemm2\w*|csrgemm2Info_t|cusparse\w+Csrgemm2Info", "cusparseSpGEMM"),
    Change("12.0", f"{_SPARSE}(cs[rc]2dense|dense2cs[rc])", "cusparseSparseToDense or cusparseDenseToSparse"),
    Change("12.0", f"{_SPARSE}(axpyi|gthrz?|sctr|roti)", "cusparseAxpby, Gather, Scatter or Rot"),
    Change("12.0", f"{_SPARSE}gemmi|cusparseCsrmvEx(_bufferSize)?", "cusparseSpMM or cusparseSpMV"),
    Change(
        "12.0",
        "CUSPARSE_(M[VM]_ALG_DEFAULT|(CSR|COO)M[VM]_ALG[123]?)",
        "the constant that starts with CUSPARSE_SPMV_ or CUSPARSE_SPMM_",
    ),
    Change("12.0", "CUSPARSE_CSR2CSC_ALG2", "CUSPARSE_CSR2CSC_ALG1"),
    Change(
        "13.0", "cusolverDn(Geqrf|Gesvd|Getr[fs]|Potr[fs]|Syevdx?)(_bufferSize)?", "the form with an X: cusolverDnX…"
    ),
    Change("13.0", "CUFFT_(INCOMPLETE_PARAMETER_LIST|PARSE_ERROR|LICENSE_ERROR)", "nothing: delete the case"),
    Change("12.4", r"npp[is]\w*Buffer\w*Size\w*", "a size_t* in place of the int*", "signature"),
    Change("13.0", r"npp[GS]etStream\w*|nppGetGpu\w+", "an NppStreamContext that you fill in"),
    Change("13.0", r"npp[is][A-Z]\w*_[0-9]+[usf]\w*(?<!_Ctx)", "the form that ends in _Ctx"),
    Change("13.0", "nvrtcGetNVVM(Size)?", "nvrtcGetLTOIR"),
    Change("12.9", r"nvToolsExt\w*\.h", "the same header under nvtx3/", "header"),
    Change("12.9", "nvToolsExt", "<nvtx3/nvToolsExt.h>, which needs no library (CUDA::nvtx3 in CMake)", "library"),
    Change("9.0", "nppi", "its parts: nppial, nppicc, nppidei, nppif, nppig, nppim, nppist, nppisu, nppitc", "library"),
    Change("10.0", "cublas_device", "cuBLAS on the host", "library"),
    Change("11.0", "nppicom", "nvJPEG", "library"),
    Change("11.0", "nvgraph", "cuGraph", "library"),
    Change("11.0", r"nvgraph\.h", "cuGraph", "header"),
    # Thrust and CUB
    Change("12.0", r"thrust/system/cuda/experimental/pinned_allocator\.h", "an allocator from thrust/mr", "header"),
    Change("12.8", r"cub/iterator/tex_ref_input_iterator\.cuh", "cub::TexObjInputIterator", "header"),
    Change("12.8", "cub::(If|Equals|IsPointer|RemoveQualifiers)", "the trait of cuda::std"),
    Change("13.0", "cub::Sum", "cuda::std::plus<>"),
    Change("13.0", "cub::(Max|Min)", "cuda::maximum<> or cuda::minimum<>"),
    Change("13.0", "cub::(Equality|Inequality|Difference|Division)", "the function object of cuda::std"),
    Change("13.0", "cub::((Counting|Transform|Constant)Input|DiscardOutput)Iterator", "Thrust's iterator"),
    Change(
        "13.0",
        r"cub/iterator/((counting|transform|constant)_input|discard_output)_iterator\.cuh",
        "the header in thrust/iterator",
        "header",
    ),
    Change("13.0", "cub::Int2Type", "cuda::std::integral_constant"),
    Change("13.0", "cub::FpLimits|thrust::numeric_limits", "cuda::std::numeric_limits"),
    Change("13.0", "cub::DivideAndRoundUp|CUB_QUOTIENT_CEILING", "cuda::ceil_div"),
    Change("13.0", r"cub::(LaneId|WarpId|LaneMask\w+)", "the cuda::ptx::get_sreg_ function"),
    Change("13.0", "cub::(CTA_SYNC|WARP_SYNC|WARP_BALLOT|SHFL_IDX_SYNC|BFI|IADD3|PRMT|SHR_ADD)", "the plain intrinsic"),
    Change("13.0", "CUB_(MIN|MAX)", "cuda::std::min or max"),
    Change("13.0", r"cub/(device/device_spmv|grid/grid_barrier)\.cuh", "cuSPARSE, or cooperative groups", "header"),
    Change("13.0", "thrust::(unary|binary)_function", "nothing: delete the base class"),
    Change("13.0", "thrust::(identity|optional)", "the type of that name in cuda::std"),
    Change("13.0", "thrust::not[12]", "thrust::not_fn"),
    Change("13.0", "thrust::null_type", "a tuple of just the types that it holds"),
    Change("13.0", r"thrust/(optional|limits)\.h", "the header of that name in cuda/std", "header"),
    Change("13.0", r"thrust/(async/\w+|future|event)\.h", "the policy thrust::cuda::par_nosync", "header"),
    # What Thrust's and CUB's headers once brought with them
    _unincluded("(FLT|DBL)_(MAX|MIN|EPSILON)", "float.h"),
    _unincluded(r"thrust::(stable_)?sort(_by_key)?", "thrust/sort.h"),
    _unincluded(r"thrust::unique(_by_key|_copy)?", "thrust/unique.h"),
    _unincluded(r"thrust::remove(_copy)?(_if)?", "thrust/remove.h"),
    _unincluded("thrust::host_vector", "thrust/host_vector.h"),
    _unincluded("thrust::sequence", "thrust/sequence.h"),
    _unincluded("thrust::count(_if)?", "thrust/count.h"),
    _unincluded("thrust::(device|host|seq)", "thrust/execution_policy.h"),
    _unincluded("thrust::(make_)?constant_iterator", "thrust/iterator/constant_iterator.h"),
    _unincluded("thrust::(make_)?tuple", "thrust/tuple.h"),
    # cuDNN
    Change(
        "5.0", "cudnn[GS]etPooling(2d|Nd)Descriptor", "the form with a cudnnNanPropagation_t", "signature", of="cuDNN"
    ),
    Change("6.0", "cudnn[GS]etConvolution2dDescriptor", "the form with a cudnnDataType_t", "signature", of="cuDNN"),
    Change("8.0", "cudnnGetConvolution(Forward|BackwardData|BackwardFilter)Algorithm", "the _v7 form", of="cuDNN"),
    Change(
        "8.0",
        r"CUDNN_CONVOLUTION_\w+_(NO_WORKSPACE|PREFER_FASTEST|SPECIFY_WORKSPACE_LIMIT)",
        "a choice among the results of the _v7 search",
        of="cuDNN",
    ),
    Change("8.0", "cudnn[GS]etRNNDescriptor(_v5)?", "the _v8 form", of="cuDNN"),
    Change(
        "9.0",
        "cudnn([GS]etRNNDescriptor_v6|RNN(Forward(Inference|Training)|Backward(Data|Weights))(Ex)?"
        "|GetRNN(Workspace|TrainingReserve|Params)Size)",
        "cudnnRNNForward and the _v8 functions",
        of="cuDNN",
    ),
    # torch
    Change("1.5", "AT_CHECK", "TORCH_CHECK", of="torch"),
    Change("1.11", r"THC/THC(General|Tensor\w*|Blas)?\.h", "<ATen/cuda/CUDAContext.h>", "header", of="torch"),
    Change("1.11", "THCudaCheck|THCCeilDiv", "C10_CUDA_CHECK or at::ceil_div", of="torch"),
    Change("2.6", r"AT_DISPATCH_\w+", "x.scalar_type() in place of x.type()", "signature", of="torch"),
)

# Names that compile only from this architecture on.
FIRST_ARCH = {
    **dict.fromkeys(["__hadd2", "__hsub", "__hsub2", "__hmul", "__hmul2", "__hfma", "__hfma2", "__hdiv", "__hneg"], 53),
    # For a double. The other forms are older.
    "atomicAdd": 60,
    **dict.fromkeys(["__dp4a", "__dp2a_lo", "__dp2a_hi"], 61),
    **dict.fromkeys(["wmma", "__nanosleep", "__match_any_sync", "__match_all_sync"], 70),
    **dict.fromkeys(["__reduce_add_sync", "__reduce_min_sync", "__reduce_max_sync"], 80),
    **dict.fromkeys(["this_cluster", "__cluster_dims__"], 90),
}
# Instructions that a plain target does not have, however new it is, and the targets that do.
OWN_TARGETS = {
    "wgmma": "sm_90a",
    "tcgen05": "sm_100a or sm_100f",
    "setmaxnreg": "a target with a suffix, such as sm_90a or sm_100a",
}


def versions_in(facts: Facts) -> dict[str, str]:
    """The version here of each product that has changes."""
    cudnn = (facts.libraries or {}).get("cudnn")
    return {"CUDA": facts.toolkit.version, "cuDNN": cudnn.version if cudnn else "", "torch": facts.python.torch}


def change_of(
    name: str, versions: Mapping[str, str], kind: Literal["header", "library"] | None = None
) -> Change | None:
    """The change to a name in code, or to a header or a library, that these versions have. No versions have all."""
    if not _any_name().fullmatch(name):
        return None
    for change in CHANGES:
        is_of_kind = change.kind == kind if kind else change.kind not in ("header", "library")
        has_it = not versions or release(versions.get(change.of, "")) >= release(change.since)
        if is_of_kind and has_it and re.fullmatch(change.names, name):
            return change
    return None


@functools.cache
def _any_name() -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{change.names})" for change in CHANGES))
