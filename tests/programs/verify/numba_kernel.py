"""Correct code, which numba-cuda gets wrong on sm_90 when its linker is 12.6 to 13.3."""

import numpy
from numba import cuda, int32

# numba-cuda still asks for this, which numpy 2.5 has dropped.
numpy.row_stack = numpy.vstack


@cuda.jit
def deepest(a, b, c, out):
    i = cuda.grid(1)
    out[i] = max(max(int32(-a[i]), b[i]), c[i])


@cuda.jit
def doubled(x):
    x[cuda.grid(1)] *= 2


arrays = [cuda.to_device(numpy.full(4096, value, numpy.int32)) for value in (2, -10, -17, 0)]
deepest[16, 256](*arrays)
doubled[16, 256](arrays[0])
print("deepest", arrays[3][0], "(right: -2)", arrays[0][0])
