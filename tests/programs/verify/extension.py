"""Correct code, as a torch extension. It takes addresses, since torch's headers would take a minute to compile."""

import ctypes
import os

import torch
from torch.utils.cpp_extension import load_inline

SOURCE = """
__global__ void deepest(int* x) {
  int i = threadIdx.x;
  x[i] = max(max(-x[i], x[128 + i]), x[256 + i]);
}
extern "C" void launch(int* x) { deepest<<<1, 128>>>(x); }
"""
os.environ["TORCH_CUDA_ARCH_LIST"] = "9.0+PTX"
library = load_inline("deepest", [], [SOURCE], is_python_module=False, no_implicit_headers=True)
x = torch.tensor([2, -10, -17], dtype=torch.int32).repeat_interleave(128).cuda()
ctypes.CDLL(library).launch(ctypes.c_void_p(x.data_ptr()))
print("deepest", x[0].item(), "(right: -2)")
