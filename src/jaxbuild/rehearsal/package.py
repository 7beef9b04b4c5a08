"""What jaxbuild's rehearsal builds. It is not JAX, and computes one sum."""

import ctypes
import os

_COUNT = 16


def _load(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(os.path.join(os.path.dirname(__file__), name))


def check(on_gpu: bool) -> str:
    """Return the name of the device that computed the right sum."""
    sums = [_load("libhost.so").sum_of_squares(_COUNT)]
    device = ctypes.create_string_buffer(b"cpu", 256)
    if on_gpu:
        kernel, result = _load("libkernel.so").sum_of_squares, ctypes.c_int()
        kernel.restype = ctypes.c_char_p
        problem = kernel(_COUNT, ctypes.byref(result), device)
        if problem:
            raise RuntimeError(f"the kernel could not run on a GPU: {problem.decode()}")
        sums.append(result.value)
    if set(sums) != {sum(i * i for i in range(_COUNT))}:
        raise RuntimeError(f"the compiled code computed a wrong result: {sums}")
    return device.value.decode()
