"""Run as a script by the environment's own Python, with `FRAMEWORK import` or `FRAMEWORK run`."""

# The frameworks are not installed where the types are checked.
# mypy: ignore-errors
import importlib
import json
import sys

N = 256


def expect(seen, wanted):
    """Every job's result is a sum of small whole numbers, which any precision gets exactly."""
    assert float(seen) == wanted, f"gpudoctor's job gave a wrong answer: {float(seen)} for {wanted}"


def torch_job():
    """A product through cuBLAS, and a convolution through cuDNN."""
    import torch

    ones = torch.ones(N, N, device="cuda")
    expect((ones @ ones)[3, 5], N)
    assert torch.backends.cudnn.is_available(), "this torch has no cuDNN"
    torch.backends.cudnn.version()
    image, weights = torch.ones(2, 8, 16, 16, device="cuda"), torch.ones(4, 8, 3, 3, device="cuda")
    expect(torch.nn.functional.conv2d(image, weights)[1, 2, 3, 4], 72)


def compile_job():
    """One fused kernel."""
    import torch

    torch._dynamo.config.suppress_errors = False
    expect(torch.compile(lambda x: x * 2 + 1, fullgraph=True)(torch.arange(N, device="cuda")).sum(), N * N)


def torchvision_job():
    """Two boxes that are the same come to one."""
    import torch
    import torchvision

    boxes = torch.tensor([[0.0, 0, 4, 4]] * 2, device="cuda")
    expect(len(torchvision.ops.nms(boxes, torch.ones(2, device="cuda"), 0.5)), 1)


def triton_job():
    """Triton takes its memory from torch."""
    global tl
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def odd(out):
        index = tl.arange(0, 256)
        tl.store(out + index, index * 2 + 1)

    out = torch.zeros(N, dtype=torch.int32, device="cuda")
    odd[(1,)](out)
    expect(out.sum(), N * N)


def cupy_job():
    """Kernels through NVRTC, and a product through cuBLAS."""
    import cupy

    expect((cupy.arange(N) * 2 + 1).sum(), N * N)
    expect((cupy.ones((N, N), "f") @ cupy.ones((N, N), "f"))[3, 5], N)


def jax_job():
    """JAX goes on with the CPU if its plug-in does not start."""
    import jax

    device = jax.devices()[0]
    assert device.platform == "gpu", f"JAX fell back to the {device.platform.upper()}"
    expect(jax.jit(lambda x: (x @ x + 1)[3, 5])(jax.numpy.ones((N, N))), N + 1)


def numba_job():
    """One kernel."""
    global cuda
    import numpy
    from numba import cuda

    @cuda.jit
    def odd(out):
        out[cuda.threadIdx.x] = cuda.threadIdx.x * 2 + 1

    out = cuda.to_device(numpy.zeros(N, numpy.int32))
    odd[1, N](out)
    expect(out.copy_to_host().sum(), N * N)


def onnxruntime_job():
    """A convolution. onnxruntime goes on with the CPU if its provider does not load."""
    import numpy
    import onnxruntime

    def field(number, *parts):
        """Of a protobuf message of fewer than 128 bytes."""
        body = b"".join(parts)
        return bytes([number << 3 | 2, len(body)]) + body

    def tensor(number, name):
        return field(number, field(1, name), field(2, field(1, b"\x08\x01")))

    node = field(1, field(1, b"x"), field(1, b"w"), field(2, b"y"), field(4, b"Conv"))
    graph = field(7, node, field(2, b"g"), tensor(11, b"x"), tensor(11, b"w"), tensor(12, b"y"))
    session = onnxruntime.InferenceSession(
        b"\x08\x08" + graph + field(8, b"\x10\x0d"), providers=["CUDAExecutionProvider"]
    )
    assert session.get_providers()[0] == "CUDAExecutionProvider", "onnxruntime fell back to the CPU"
    session.disable_fallback()
    inputs = {"x": numpy.ones((2, 8, 16, 16), "f"), "w": numpy.ones((4, 8, 3, 3), "f")}
    expect(session.run(None, inputs)[0][1, 2, 3, 4], 72)


def bitsandbytes_job():
    """Ones survive being quantised."""
    import bitsandbytes.functional as functions
    import torch

    expect(functions.dequantize_4bit(*functions.quantize_4bit(torch.ones(N, device="cuda").half())).float().sum(), N)


JOBS = {
    "torch": ("torch", torch_job),
    "torch.compile": ("torch._inductor", compile_job),
    "torchvision": ("torchvision", torchvision_job),
    "Triton": ("triton", triton_job),
    "CuPy": ("cupy", cupy_job),
    "JAX": ("jax", jax_job),
    "numba-cuda": ("numba.cuda", numba_job),
    "onnxruntime": ("onnxruntime", onnxruntime_job),
    "bitsandbytes": ("bitsandbytes", bitsandbytes_job),
}

if __name__ == "__main__":
    module, job = JOBS[sys.argv[1]]
    # What is left of a package that lost its files imports as an empty namespace.
    assert getattr(importlib.import_module(module), "__file__", None), f"{module} has lost its files"
    if sys.argv[2] == "run":
        job()
    print("\ngpudoctor:" + json.dumps({}), flush=True)
