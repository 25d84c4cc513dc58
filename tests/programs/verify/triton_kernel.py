"""Correct code. Triton makes two kernels of one name from it, and one has the pattern of a known bug."""

import torch
import triton
import triton.language as tl


@triton.jit
def deepest(a, b, c, out, NEGATES: tl.constexpr):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    first = -tl.load(a + i) if NEGATES else tl.load(a + i)
    tl.store(out + i, tl.maximum(tl.maximum(first, tl.load(b + i)), tl.load(c + i)))


tensors = [torch.full((4096,), value, dtype=torch.int32, device="cuda") for value in (2, -10, -17, 0)]
for negates in (False, True):
    deepest[(32,)](*tensors, negates)
print("deepest", tensors[3][0].item(), "(right: -2)")
