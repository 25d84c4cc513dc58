"""The structures of checks/include/gpudoctor.h, and the call into a kernel's library."""

import ctypes
import functools
from collections.abc import Sequence

from gpudoctor.harness.protocol import Reply, Request

_MESSAGE_SIZE = 512


class _Tensor(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("data", "offsets", "indices")),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        *((name, ctypes.c_int64) for name in ("size", "segments")),
        *((name, ctypes.c_int32) for name in ("rank", "dtype", "kind", "mode")),
    )


class _Call(ctypes.Structure):
    _fields_ = (
        ("tensors", ctypes.POINTER(_Tensor)),
        ("keys", ctypes.POINTER(ctypes.c_char_p)),
        ("values", ctypes.POINTER(ctypes.c_double)),
        ("devices", ctypes.POINTER(ctypes.c_int32)),
        ("stream", ctypes.c_void_p),
        *((name, ctypes.c_int32) for name in ("inputs", "outputs", "settings", "device_count", "on_gpu")),
    )


@functools.cache
def _load(path: str) -> ctypes.CDLL:
    return ctypes.CDLL(path)


def call_kernel(request: Request, addresses: Sequence[int], stream: int | None) -> Reply:
    """`addresses` are those of the values in the request's buffers. No stream means the CPU."""
    place = "CPU" if stream is None else "GPU"
    try:
        entry = getattr(_load(request["library"]), f"gd_{place.lower()}_{request['kernel']}")
    except OSError as error:
        return Reply(status="refused", detail=f"the operator's library does not load: {error}")
    except AttributeError:
        return Reply(status="absent", detail=f"the source has no GD_{place}_KERNEL({request['kernel']}) or GD_KERNEL")

    def pointer(buffer: int | None) -> int | None:
        return None if buffer is None else addresses[buffer]

    layouts, config, devices = request["tensors"], request["config"], request["devices"]
    shapes = [(ctypes.c_int64 * len(layout["shape"]))(*layout["shape"]) for layout in layouts]
    tensors = [
        _Tensor(
            *map(pointer, (t["values"], t["offsets"], t["indices"])),
            *(shape, t["size"], t["segments"], len(shape), t["dtype"], t["kind"], t["mode"]),
        )
        for t, shape in zip(layouts, shapes, strict=True)
    ]
    call = _Call(
        (_Tensor * len(tensors))(*tensors),
        (ctypes.c_char_p * len(config))(*(key.encode() for key in config)),
        (ctypes.c_double * len(config))(*config.values()),
        (ctypes.c_int32 * len(devices))(*devices),
        stream,
        *(request["inputs"], len(tensors) - request["inputs"], len(config), len(devices), stream is not None),
    )
    message = ctypes.create_string_buffer(_MESSAGE_SIZE)
    status = entry(ctypes.byref(call), message, _MESSAGE_SIZE)
    return Reply(
        status=("ran", "refused", "no-memory", "crashed", "skipped")[status],
        detail=message.value.decode(errors="replace"),
    )
