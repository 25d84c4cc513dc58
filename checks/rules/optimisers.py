"""Optimiser bugs.

One with a trial, or a known-bad pair, forbids Release. The others need a rare code pattern, so a matching version is
only exposed. Those that a pattern can prove are in miscompiles.py.
"""

from gpudoctor.checks.examples import machine, wrong_in_release
from gpudoctor.model.rule import Cure, RemedyTemplate, Rule, Trial, device_exposure, host_exposure

STORE_MERGING_TRIAL = Trial(id="store-merging", source="store_merging.cpp")

GCC_RELEASE_SEGFAULT = Rule(
    id="gcc-release-segfault",
    title="gcc[[ {gcc}]] with nvcc[[ {nvcc}]] falls under the gcc >= 4.9 rule: operators crashed in Release",
    cause="PaddlePaddle saw operators crash in Release with gcc 5.4 and nvcc 8.0, but not with gcc 4.8 or in "
    "Debug, and forced Debug for gcc >= 4.9 (PR 3050). The crash was later traced to static variables in "
    "an Eigen header (PR 3497), so by default the rule covers only nvcc < 9, where it was seen.",
    when=({"gcc": ">=4.9", "nvcc": "<9"},),
    conservative=({"gcc": ">=4.9"},),
    not_applied="it was seen only with nvcc < 9 (--policy conservative enforces it)",
    forbids_release=True,
    remedy=(
        RemedyTemplate("for Release, use gcc 4.8, or nvcc 9 or later under --policy evidence"),
        RemedyTemplate(
            "the crash was later traced to an Eigen header (PR 3497): if that cannot affect you, --ignore "
            "gcc-release-segfault"
        ),
    ),
    repair=("toolkit",),
    sources=("https://github.com/PaddlePaddle/Paddle/pull/3050", "https://github.com/PaddlePaddle/Paddle/pull/3497"),
    fires_on=(machine("gcc=4.9 nvcc=8.0"),),
    silent_on=(machine("gcc=4.8.5 nvcc=8.0"),),
)

GCC_STORE_MERGING = Rule(
    id="gcc-store-merging",
    title="gcc[[ {gcc}]] miscompiles correct code in Release",
    cause="At -O2 and above, gcc 11.3 and 12.2 (both in Debian 12) merge bit-field stores with a string store "
    "beside them, and lose a byte. The pattern and symptom match GCC bug 108498.",
    trial="store-merging",
    untried=({"gcc": "==11.3.*"}, {"gcc": "==12.2.*"}),
    forbids_release=True,
    cure=(Cure(host_flags=("-fno-store-merging",)),),
    other_compiler=True,
    remedy=(
        RemedyTemplate(
            "for Release, build with -fno-store-merging, or use gcc 11.4, 12.4, 13 or later, or clang",
            apt="apt install clang",
            dnf="dnf install clang",
            conda="conda install -c conda-forge gxx=12.4",
        ),
    ),
    repair=("host",),
    sources=("https://gcc.gnu.org/bugzilla/show_bug.cgi?id=108498",),
    fires_on=(wrong_in_release("store-merging", "read back 0"),),
    silent_on=(machine(host={"version": "12.2.0"}),),
)

NVCC_NESTED_DIVERGENCE = device_exposure(
    id="nvcc-nested-divergence",
    title="nvcc[[ {nvcc}]] can leave stale registers in kernels with nested divergence",
    cause="It is said to need two or more nested levels of thread divergence. One attempt to show it failed.",
    is_unconfirmed=True,
    when=({"nvcc": ">=12.8,<13.2.86"},),
    remedy=(RemedyTemplate("move to CUDA 13.2.2 (nvcc 13.2.86) or later"),),
    sources=("https://docs.nvidia.com/cuda/archive/13.2.2/cuda-toolkit-release-notes/index.html",),
    fires_on=(machine("nvcc=13.2.78"),),
    silent_on=(machine("nvcc=13.2.86"),),
)

NVCC_PACKED_BYTE_READS = device_exposure(
    id="nvcc-packed-byte-reads",
    severity="warning",
    title="nvcc[[ {nvcc}]] can read wrong bytes from packed integers, which makes llama.cpp compute garbage",
    cause="Seen on sm_120 with nvcc 13.2.51 and 13.2.78. Quantised kernels are full of that pattern.",
    when=({"nvcc": ">=13.2.51,<13.2.86", "arch": ">=120"},),
    remedy=(RemedyTemplate("move to nvcc 13.2.86, or add -Xcicc -O1"),),
    sources=("https://github.com/ggml-org/llama.cpp/issues/28581",),
    fires_on=(machine("nvcc=13.2.51 gpu=12.0"),),
    silent_on=(machine("nvcc=13.2.51 gpu=9.0"),),
)

NVCC_SMALL_TYPE_MATRIX = device_exposure(
    id="nvcc-small-type-matrix",
    title="nvcc[[ {nvcc}]] can miscompile 8- and 16-bit matrix code",
    cause="Wrong results or illegal accesses where sizes are not a multiple of 16.",
    when=({"nvcc": ">=12.8,<12.9.86"},),
    remedy=(RemedyTemplate("move to CUDA 12.9.1 or later"),),
    sources=("https://docs.nvidia.com/cuda/cublasdx/0.4.1",),
    fires_on=(machine("nvcc=12.9.41"),),
    silent_on=(machine("nvcc=12.9.86"),),
)

NVCC_VOLTA_SPARSE = device_exposure(
    id="nvcc-volta-sparse",
    title="nvcc 10.1 is suspected of miscompiling sparse kernels on Volta",
    cause="Seen in one Kokkos kernel.",
    when=({"nvcc": "==10.1.*", "arch": "==70"},),
    remedy=(RemedyTemplate("use another toolkit"),),
    sources=("https://github.com/kokkos/kokkos/issues/3401",),
    fires_on=(machine("nvcc=10.1 gpu=7.0"),),
    silent_on=(machine("nvcc=10.2 gpu=7.0"),),
)

NVCC_OPTIMISER_HANG = device_exposure(
    id="nvcc-optimiser-hang",
    title="nvcc[[ {nvcc}]] can hang while optimising a large kernel",
    cause="cicc does not finish. The code that it does produce is not affected.",
    is_unconfirmed=True,
    when=({"nvcc": "==12.1.105"}, {"nvcc": "==12.5.82"}, {"nvcc": "==12.6.85"}),
    remedy=(RemedyTemplate("move to CUDA 12.8, or add -Xcicc -O1"),),
    sources=(
        "https://github.com/BNLNPPS/simphony/issues/381",
        "https://github.com/ICAMS/grace-tensorpotential/issues/36",
    ),
    fires_on=(machine("nvcc=12.6.85"),),
    silent_on=(machine("nvcc=12.8.93"),),
)

PTXAS_REGISTER_PRESSURE = device_exposure(
    id="ptxas-register-pressure",
    title="ptxas[[ {ptxas}]] can give wrong results under register pressure on sm_120",
    cause="Seen now and then in one cuSolverDx solver.",
    when=({"ptxas": ">=12.8,<13.1", "arch": "==120"},),
    remedy=(RemedyTemplate("add -Xptxas -O0 for the affected file"),),
    sources=("https://docs.nvidia.com/cuda/cusolverdx/0.2.1/release_notes.html",),
    fires_on=(machine("nvcc=13.0 gpu=12.0"),),
    silent_on=(machine("nvcc=13.1 gpu=12.0"),),
)

PTXAS_HOPPER_MISCOMPILE = device_exposure(
    id="ptxas-hopper-miscompile",
    title="ptxas[[ {ptxas}]] has a miscompile on sm_90 and later that XLA warns about",
    cause="NVIDIA bug 4826023. It may be ptxas-clamp-abs, but XLA warns about more releases than have that.",
    when=({"ptxas": ">=12,<12.6.85", "arch": ">=90"},),
    remedy=(RemedyTemplate("move to CUDA 12.6.3 or later"),),
    sources=("https://github.com/openxla/xla/issues/19927",),
    fires_on=(machine("nvcc=12.6.77"),),
    silent_on=(machine("nvcc=12.6.85"),),
)

PTXAS_REFUSED_BY_XLA = device_exposure(
    id="ptxas-refused-by-xla",
    title="ptxas 12.3.103 has a bug for which XLA refuses to run",
    cause="Only this one build is affected.",
    when=({"ptxas": "==12.3.103"},),
    remedy=(RemedyTemplate("use any other build of ptxas"),),
    sources=("https://github.com/openxla/xla/issues/7922",),
    fires_on=(machine("nvcc=12.3.103"),),
    silent_on=(machine("nvcc=12.3.107"),),
)

PTXAS_COMPLEX_HALF_LOST = device_exposure(
    id="ptxas-complex-half-lost",
    title="ptxas[[ {ptxas}]] can lose half of a complex value",
    cause="Seen in clang's offload code.",
    when=({"ptxas": ">=11.3,<12.3"},),
    remedy=(RemedyTemplate("move to CUDA 12.3 or later"),),
    sources=("https://github.com/llvm/llvm-project/issues/54633",),
    fires_on=(machine("nvcc=12.2"),),
    silent_on=(machine("nvcc=12.3"),),
)

PTXAS_BAD_ADDRESSES = device_exposure(
    id="ptxas-bad-addresses",
    title="ptxas[[ {ptxas}]] can compute wrong results or addresses",
    cause="Seen in XLA's code.",
    when=({"ptxas": "<11.1"},),
    remedy=(RemedyTemplate("move to CUDA 11.1 or later"),),
    sources=("https://github.com/google/flax/issues/2249",),
    fires_on=(machine("nvcc=11.0"),),
    silent_on=(machine("nvcc=11.1"),),
)

PTXAS_SHARED_MEMORY_WRITES = device_exposure(
    id="ptxas-shared-memory-writes",
    title="ptxas[[ {ptxas}]] can misplace shared-memory writes on sm_90a",
    cause="Seen in Triton kernels built for sm_90a.",
    when=({"ptxas": "==12.8.93", "arch": "==90"}, {"ptxas": "==13.0.88", "arch": "==90"}),
    remedy=(RemedyTemplate("move to CUDA 13.1 or later"),),
    sources=("https://github.com/fla-org/flash-linear-attention/issues/1262",),
    fires_on=(machine("nvcc=13.0.88"),),
    silent_on=(machine("nvcc=13.0.88 gpu=8.0"),),
)

GCC_FMA_OPERAND = host_exposure(
    id="gcc-fma-operand",
    title="gcc[[ {gcc}]] can pass a wrong operand to a vectorised fma",
    cause="GCC bug 87046, at -O3 on Haswell and Broadwell.",
    when=({"gcc": ">=6,<8.2", "machine": "x86_64"},),
    remedy=(RemedyTemplate("use gcc 8.2 or later"),),
    sources=("https://github.com/arbor-sim/arbor/issues/568",),
    fires_on=(machine("gcc=7.2"),),
    silent_on=(machine("gcc=8.2"),),
)

GCC_IVOPTS = host_exposure(
    id="gcc-ivopts",
    title="gcc[[ {gcc}]] can miscompile loop induction variables",
    cause="GCC bug 61068.",
    when=({"gcc": "==4.8.*"},),
    remedy=(RemedyTemplate("add -fno-ivopts"),),
    sources=("https://github.com/OP2/PyOP2/blob/master/pyop2/compilation.py",),
    fires_on=(machine("gcc=4.8.5"),),
    silent_on=(machine("gcc=4.9"),),
)

GCC_LOOP_VECTORISER = host_exposure(
    id="gcc-loop-vectoriser",
    title="gcc[[ {gcc}]] has known bugs in its loop vectoriser",
    cause="GCC bugs 79920, 81633 and 90055, among others.",
    when=({"gcc": ">=5,<=5.4.0"}, {"gcc": ">=6,<6.5"}, {"gcc": "==7.1.*"}, {"gcc": ">=7.3,<7.6"}),
    remedy=(RemedyTemplate("add -fno-tree-loop-vectorize, or use gcc 8 or later"),),
    sources=("https://github.com/OP2/PyOP2/blob/master/pyop2/compilation.py",),
    fires_on=(machine("gcc=7.5"),),
    silent_on=(machine("gcc=7.2"),),
)
