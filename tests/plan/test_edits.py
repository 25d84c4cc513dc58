"""The table of what a plan changes in a call."""

import shlex

import pytest

from gpudoctor.plan.edits import Edits, edit_call
from gpudoctor.toolchain.call import CompilerCall
from gpudoctor.toolchain.standards import Standard

SM_80, SM_86 = "-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_86,code=sm_86"
SM_100, SM_100F = "-gencode=arch=compute_100,code=sm_100", "-gencode=arch=compute_100f,code=sm_100f"
RELEASE = Edits(release=True)
CURE = Edits(host_cures=("-fno-x",))
DEBUG = Edits(debug=True, host_cures=("-fno-x",))
ARCH = Edits(targets=CompilerCall.of_flags("nvcc", [SM_86]), buildable=("80", "86"))
GIVEN = Edits(nvcc_flags=CompilerCall.of_flags("nvcc", ["-DA"]), standard=Standard(17))
UNCHANGED = None


@pytest.mark.parametrize(
    ("edits", "before", "after"),
    [
        (Edits(), "g++ -c a.cpp", UNCHANGED),
        (CURE, "g++ -c a.cpp", "g++ -c a.cpp -fno-x"),
        (RELEASE, "g++ -c a.cpp", "g++ -c a.cpp -O3"),
        (RELEASE, "g++ -O1 -c a.cpp", UNCHANGED),
        (RELEASE, "g++ -O0 -c a.cpp", UNCHANGED),
        (RELEASE, "gcc -ggdb -c a.c", UNCHANGED),
        (RELEASE, "g++ a.o -o a", UNCHANGED),
        (RELEASE, "gcc -c a.S", UNCHANGED),
        (RELEASE, "g++ -MM a.cpp", UNCHANGED),
        (RELEASE, "nvcc -G -arch=sm_35 -c a.cu", UNCHANGED),
        (CURE, "ccache g++ -Ofast -c a.cpp", "ccache g++ -Ofast -c a.cpp -fno-x"),
        (CURE, "g++ -O2 -fno-x -c a.cpp", UNCHANGED),
        (CURE, "g++ -O2 -fno-x -fx -c a.cpp", "g++ -O2 -fno-x -fx -c a.cpp -fno-x"),
        (CURE, "g++ -O2 pch.hpp", "g++ -O2 pch.hpp -fno-x"),
        (CURE, "nvcc -O3 a.cu", "nvcc -O3 a.cu -Xcompiler -fno-x"),
        (CURE, "g++ --version", UNCHANGED),
        (DEBUG, "g++ -O2 -DNDEBUG -Ofast -c a.cpp", "g++ -DNDEBUG -c a.cpp -O0 -g -fno-x"),
        (DEBUG, "g++ -O2 -E a.cpp", "g++ -E a.cpp"),
        (DEBUG, "g++ -O0 -g3 -c a.cpp", "g++ -O0 -g3 -c a.cpp -fno-x"),
        (DEBUG, "g++ -g -g0 -Wl,-O1 a.cpp", "g++ -g -g0 -Wl,-O1 a.cpp -O0 -g -fno-x"),
        (
            DEBUG,
            "gcc -O2 -D_FORTIFY_SOURCE=2 -Werror -c a.c",
            "gcc -D_FORTIFY_SOURCE=2 -Werror -c a.c -U_FORTIFY_SOURCE -O0 -g -fno-x",
        ),
        (
            DEBUG,
            "nvcc -O3 -Xptxas -O3 -Xcompiler=-fPIC,-O2 -c a.cu",
            "nvcc -Xptxas -O3 -Xcompiler -fPIC -c a.cu -O0 -g -Xcompiler -fno-x",
        ),
        (Edits(debug=True, device_debug=True), "nvcc -dopt on -c a.cu", "nvcc -c a.cu -O0 -g -G"),
        (ARCH, f"nvcc {SM_80} -c a.cu", f"nvcc {SM_80} -c a.cu {SM_86}"),
        (ARCH, "nvcc -arch=sm_86 -c a.cu", UNCHANGED),
        (ARCH, "nvcc -arch=sm_80 -cubin a.cu", UNCHANGED),
        (ARCH, "nvcc -ptx a.cu", UNCHANGED),
        (ARCH, "nvcc -arch=sm_70 -dlink a.o", f"nvcc -dlink a.o {SM_86}"),
        (Edits(buildable=("80",)), f"nvcc -gencode arch=compute_70,code=sm_70 {SM_80} a.cu", f"nvcc {SM_80} a.cu"),
        (Edits(targets=CompilerCall.of_flags("nvcc", [SM_100F])), f"nvcc {SM_100} a.cu", f"nvcc a.cu {SM_100F}"),
        (Edits(targets=CompilerCall.of_flags("nvcc", [SM_100])), f"nvcc {SM_100F} a.cu", UNCHANGED),
        (GIVEN, "nvcc -std=c++14 -c a.cu", "nvcc -c a.cu -DA -std=c++17"),
        (GIVEN, "g++ -O2 -std=gnu++14 -c a.cpp", "g++ -O2 -c a.cpp -std=gnu++17"),
        (GIVEN, "gcc -O2 -std=c11 -c a.c", UNCHANGED),
    ],
)
def test_edit(edits, before, after):
    assert str(edit_call(CompilerCall.of_command(shlex.split(before)), edits)) == (after or before)
