"""What CUDA projects commonly need besides CUDA: the names by which a build asks for each, and its packages."""

import re
from typing import NamedTuple

from gpudoctor.model.log import BuildKind


class Dependency(NamedTuple):
    """One entry. A manager's field has its packages with spaces between them, or nothing if it has none."""

    id: str
    apt: str
    dnf: str
    pacman: str
    conda: str
    # Patterns for what follows #include and -l, for its names in CMake and pkg-config, and for its programs.
    headers: str = ""
    links: str = ""
    packages: str = ""
    programs: str = ""
    # Only for what a build finds in a Python environment.
    pip: str = ""


def _boost(part: str, *other_links: str) -> Dependency:
    """Debian has a package for each compiled part. Their headers all come with the rest of Boost's."""
    names = "|".join(f"boost_{name}" for name in (part, *other_links))
    apt = f"libboost-{part.replace('_', '-')}-dev"
    return Dependency(f"boost-{part}", apt, "boost-devel", "boost", "libboost-devel", links=names, packages=names)


def _program(name: str, programs: str = "", pip: str = "") -> Dependency:
    return Dependency(name, name, name, name, name, packages=name, programs=programs or name, pip=pip)


def _x11(part: str, headers: str) -> Dependency:
    lower = part.lower()
    return Dependency(
        lower, f"lib{lower}-dev", f"lib{part}-devel", f"lib{lower}", f"xorg-lib{lower}", headers, part, lower
    )


_AUTOTOOLS = "autoconf automake libtool"
_BOOST_PARTS = (
    *("atomic", "chrono", "container", "context", "date_time", "filesystem", "graph", "iostreams", "locale", "mpi"),
    *("program_options", "random", "regex", "system", "thread", "timer"),
)
# The first that matches counts, so a part stands before its whole.
DEPENDENCIES = {
    each.id: each
    for each in (
        *map(_boost, _BOOST_PARTS),
        _boost("log", "log_setup"),
        _boost("serialization", "wserialization"),
        _boost("test", "unit_test_framework"),
        _boost("python", "python[0-9]+"),
        Dependency("boost-headers", "libboost-dev", "boost-devel", "boost", "libboost-headers", "boost/.*"),
        Dependency(
            "boost", "libboost-all-dev", "boost-devel", "boost", "libboost-devel", "", r"boost_\w+", r"boost\w*",
        ),
        # Numerics
        Dependency(
            "eigen", "libeigen3-dev", "eigen3-devel", "eigen", "eigen", "(eigen3/)?(unsupported/)?Eigen/.*",
            packages="eigen3?",
        ),
        Dependency(
            "lapacke", "liblapacke-dev", "lapack-devel", "lapacke", "liblapacke", r"lapacke\.h", "lapacke", "lapacke",
        ),
        Dependency("lapack", "liblapack-dev", "lapack-devel", "lapack", "liblapack", "", "lapack", "lapack"),
        Dependency(
            "blas", "libopenblas-dev", "openblas-devel blas-devel", "blas-openblas", "openblas libblas", r"cblas\.h",
            "(open|c)?blas", "(open|c)?blas",
        ),
        Dependency(
            "fftw", "libfftw3-dev", "fftw-devel", "fftw", "fftw", r"fftw3\.h", r"fftw3[fl]?(_omp|_threads)?",
            "fftw3?f?",
        ),
        Dependency(
            "gsl", "libgsl-dev", "gsl-devel", "gsl", "gsl", r"gsl/gsl_\w+\.h", "gsl(cblas)?", "gsl", "gsl-config",
        ),
        Dependency("gmp", "libgmp-dev", "gmp-devel", "gmp", "gmp", r"gmp(xx)?\.h", "gmp(xx)?", "gmp(xx)?"),
        Dependency("mpfr", "libmpfr-dev", "mpfr-devel", "mpfr", "mpfr", r"mpfr\.h", "mpfr", "mpfr"),
        Dependency(
            "suitesparse", "libsuitesparse-dev", "suitesparse-devel", "suitesparse", "suitesparse",
            r"suitesparse/.*|(cholmod|umfpack)\.h", "cholmod|umfpack", "suitesparse|cholmod|umfpack",
        ),
        Dependency(
            "ceres", "libceres-dev", "ceres-solver-devel", "ceres-solver", "ceres-solver", "ceres/.*", "ceres", "ceres",
        ),
        Dependency("metis", "libmetis-dev", "metis-devel", "", "metis", r"metis\.h", "metis", "metis"),
        # Parallelism
        Dependency(
            "mpi", "libopenmpi-dev", "openmpi-devel", "openmpi", "openmpi", r"mpi\.h", "mpi(_cxx)?",
            r"o?mpi([-_](c|cxx|fortran))?", r"mpi(cc|cxx|CC|c\+\+|f90|fort|run|exec)",
        ),
        # gcc has its own, so a build that lacks this uses clang.
        Dependency(
            "openmp", "libomp-dev", "libomp-devel", "openmp", "llvm-openmp", r"omp\.h", "omp|iomp5", r"openmp(_\w+)?"
        ),
        Dependency(
            "tbb", "libtbb-dev", "tbb-devel", "onetbb", "tbb-devel", "(oneapi/)?tbb[/.].*", "tbb(malloc)?", "tbb",
        ),
        Dependency("hwloc", "libhwloc-dev", "hwloc-devel", "hwloc", "libhwloc", r"hwloc(\.h|/.*)", "hwloc", "hwloc"),
        Dependency("numa", "libnuma-dev", "numactl-devel", "numactl", "libnuma", r"numa(if)?\.h", "numa", "numa"),
        Dependency(
            "ibverbs", "libibverbs-dev", "rdma-core-devel", "rdma-core", "rdma-core", "infiniband/.*", "ibverbs",
            "(lib)?ibverbs",
        ),
        Dependency(
            "opencl", "ocl-icd-opencl-dev", "ocl-icd-devel opencl-headers", "ocl-icd opencl-headers",
            "ocl-icd opencl-headers", r"CL/\w+\.h", "OpenCL", "opencl",
        ),
        # Files and formats
        Dependency(
            "hdf5", "libhdf5-dev", "hdf5-devel", "hdf5", "hdf5", r"hdf5(_hl)?\.h|H5Cpp\.h|hdf5/.*",
            "hdf5(_serial)?(_hl)?(_cpp)?", "hdf5",
        ),
        Dependency(
            "netcdf", "libnetcdf-dev", "netcdf-devel", "netcdf", "libnetcdf", r"netcdf\.h", "netcdf", "netcdf",
            "nc-config",
        ),
        Dependency("zlib", "zlib1g-dev", "zlib-devel", "zlib", "zlib", r"zlib\.h", "z", "zlib"),
        Dependency("bzip2", "libbz2-dev", "bzip2-devel", "bzip2", "bzip2", r"bzlib\.h", "bz2", "bzip2"),
        Dependency("zstd", "libzstd-dev", "libzstd-devel", "zstd", "zstd", r"zstd\.h", "zstd", "(lib)?zstd"),
        Dependency("lz4", "liblz4-dev", "lz4-devel", "lz4", "lz4-c", r"lz4(hc|frame)?\.h", "lz4", "(lib)?lz4"),
        Dependency("sqlite", "libsqlite3-dev", "sqlite-devel", "sqlite", "sqlite", r"sqlite3\.h", "sqlite3", "sqlite3"),
        Dependency(
            "jansson", "libjansson-dev", "jansson-devel", "jansson", "jansson", r"jansson\.h", "jansson", "jansson",
        ),
        Dependency(
            "nlohmann-json", "nlohmann-json3-dev", "json-devel", "nlohmann-json", "nlohmann_json", "nlohmann/.*",
            packages="nlohmann_json",
        ),
        Dependency(
            "yaml-cpp", "libyaml-cpp-dev", "yaml-cpp-devel", "yaml-cpp", "yaml-cpp", "yaml-cpp/.*", "yaml-cpp",
            "yaml-cpp",
        ),
        Dependency(
            "libxml2", "libxml2-dev", "libxml2-devel", "libxml2", "libxml2-devel", "libxml/.*", "xml2",
            r"libxml2|libxml-2\.0",
        ),
        Dependency(
            "protobuf", "libprotobuf-dev protobuf-compiler", "protobuf-devel", "protobuf", "libprotobuf",
            "google/protobuf/.*", "protobuf(-lite)?", "protobuf", "protoc",
        ),
        # Images and graphics
        Dependency(
            "opencv", "libopencv-dev", "opencv-devel", "opencv", "libopencv", "opencv2/.*", r"opencv_\w+", "opencv4?",
        ),
        Dependency("png", "libpng-dev", "libpng-devel", "libpng", "libpng", r"png\.h", "png(16)?", "(lib)?png(16)?"),
        Dependency(
            "jpeg", "libjpeg-dev", "libjpeg-turbo-devel", "libjpeg-turbo", "libjpeg-turbo", r"jpeglib\.h", "jpeg",
            "(lib)?jpeg",
        ),
        Dependency(
            "tiff", "libtiff-dev", "libtiff-devel", "libtiff", "libtiff", r"tiff(io)?\.h", "tiff", "(lib)?tiff(-4)?",
        ),
        Dependency(
            "freeimage", "libfreeimage-dev", "freeimage-devel", "", "freeimage", r"FreeImage\.h", "freeimage",
            "freeimage",
        ),
        Dependency("glew", "libglew-dev", "glew-devel", "glew", "glew", r"GL/gl[xe]*ew\.h", "GLEW", "glew"),
        Dependency("glfw", "libglfw3-dev", "glfw-devel", "glfw", "glfw", "GLFW/.*", "glfw", "glfw3?"),
        Dependency(
            "glut", "freeglut3-dev", "freeglut-devel", "freeglut", "freeglut", r"GL/(free)?glut\w*\.h", "glut",
            "(free)?glut"
        ),
        Dependency("glu", "libglu1-mesa-dev", "mesa-libGLU-devel", "glu", "libglu", r"GL/glu\.h", "GLU", "glu"),
        Dependency("egl", "libegl-dev", "libglvnd-devel", "libglvnd", "libegl-devel", "EGL/.*", "EGL", "egl"),
        Dependency(
            "opengl", "libgl-dev libopengl-dev", "libglvnd-devel", "libglvnd", "libgl-devel libopengl-devel",
            r"GL/gl(x|ext)?\.h", "GLX?|OpenGL", "(open)?gl",
        ),
        Dependency("glm", "libglm-dev", "glm-devel", "glm", "glm", "glm/.*", packages="glm"),
        Dependency(
            "sdl2", "libsdl2-dev", "SDL2-devel", "sdl2-compat", "sdl2", r"SDL2/SDL(_opengl)?\.h", "SDL2", "sdl2",
            "sdl2-config",
        ),
        Dependency(
            "vulkan", "libvulkan-dev", "vulkan-loader-devel", "vulkan-headers vulkan-icd-loader",
            "libvulkan-headers libvulkan-loader", "vulkan/.*", "vulkan", "vulkan",
        ),
        _x11("X11", r"X11/(Xlib|Xutil|Xatom|X|keysym)\.h"),
        _x11("Xrandr", r"X11/extensions/Xrandr\.h"),
        _x11("Xinerama", r"X11/extensions/Xinerama\.h"),
        _x11("Xcursor", "X11/Xcursor/.*"),
        _x11("Xi", r"X11/extensions/XInput2?\.h"),
        # Networks, logging and tests
        Dependency(
            "curl", "libcurl4-openssl-dev", "libcurl-devel", "curl", "libcurl", "curl/.*", "curl", "(lib)?curl",
            "curl-config"
        ),
        Dependency(
            "openssl", "libssl-dev", "openssl-devel", "openssl", "openssl", "openssl/.*", "ssl|crypto",
            "openssl|libssl|libcrypto",
        ),
        Dependency("libuv", "libuv1-dev", "libuv-devel", "libuv", "libuv", r"uv\.h", "uv", "(lib)?uv"),
        Dependency(
            "ncurses", "libncurses-dev", "ncurses-devel", "ncurses", "ncurses", r"n?curses\.h", "ncursesw?",
            "n?cursesw?",
        ),
        Dependency("glog", "libgoogle-glog-dev", "glog-devel", "google-glog", "glog", "glog/.*", "glog", "(lib)?glog"),
        Dependency("gflags", "libgflags-dev", "gflags-devel", "gflags", "gflags", "gflags/.*", "gflags", "gflags"),
        Dependency(
            "gtest", "libgtest-dev libgmock-dev", "gtest-devel gmock-devel", "gtest", "gtest gmock", "g(test|mock)/.*",
            "g(test|mock)(_main)?", "g(test|mock)",
        ),
        Dependency(
            "benchmark", "libbenchmark-dev", "google-benchmark-devel", "benchmark", "benchmark",
            r"benchmark/benchmark\.h", "benchmark(_main)?", "benchmark",
        ),
        Dependency("fmt", "libfmt-dev", "fmt-devel", "fmt", "fmt", "fmt/.*", "fmt", "fmt"),
        Dependency("spdlog", "libspdlog-dev", "spdlog-devel", "spdlog", "spdlog", "spdlog/.*", "spdlog", "spdlog"),
        # Python. conda's has its headers already.
        Dependency("python", "python3-dev", "python3-devel", "python", "", r"Python\.h", "", "python(3|libs)?"),
        Dependency(
            "pybind11", "pybind11-dev", "pybind11-devel", "pybind11", "pybind11", "pybind11/.*", packages="pybind11"
        ),
        # Programs
        Dependency(
            "autotools", _AUTOTOOLS, _AUTOTOOLS, _AUTOTOOLS, _AUTOTOOLS,
            programs=r"auto(re)?conf|autoheader|(automake|aclocal)(-[0-9.]+)?|libtool(ize)?",
        ),
        Dependency(
            "pkg-config", "pkg-config", "pkgconf-pkg-config", "pkgconf", "pkg-config", packages="pkgconfig",
            programs="pkg-config|pkgconf",
        ),
        Dependency("gfortran", "gfortran", "gcc-gfortran", "gcc-fortran", "gfortran", "", "gfortran", "", "gfortran"),
        Dependency("ninja", "ninja-build", "ninja-build", "ninja", "ninja", programs="ninja", pip="ninja"),
        Dependency("cargo", "cargo", "cargo", "rust", "rust", programs="cargo|rustc"),
        _program("cmake", pip="cmake"),
        _program("meson", pip="meson"),
        *map(_program, ("make", "git", "nasm", "yasm", "swig", "bison", "flex", "m4", "doxygen")),
    )
}  # fmt: skip

# Headers that lie in a folder of their own, which compilers do not search: the pkg-config module that knows it.
OFF_THE_PATH = {"eigen": "eigen3", "mpi": "ompi-cxx", "hdf5": "hdf5", "opencv": "opencv4", "libxml2": "libxml-2.0"}


def with_name(kind: BuildKind, name: str) -> Dependency | None:
    """The one that a build asks for by this name."""
    if kind == "library":
        name = re.sub(r"^lib(.+)\.(a|so[.0-9]*)$", r"\1", name)
    for each in DEPENDENCIES.values():
        patterns = {"header": each.headers, "library": each.links, "program": each.programs, "package": each.packages}
        # Each project spells a CMake package in its own case.
        if (pattern := patterns.get(kind)) and re.fullmatch(pattern, name, re.IGNORECASE if kind == "package" else 0):
            return each
    return None
