"""Passes a tensor through the dlpack_bridge library, whose path is the argument."""

import ctypes
import sys

import torch

POINTER, NAME, USED = ctypes.c_void_p, b"dltensor_versioned", b"used_dltensor_versioned"
python, bridge = ctypes.pythonapi, ctypes.CDLL(sys.argv[1])
for function, result, parameters in [
    (python.PyCapsule_GetPointer, POINTER, [ctypes.py_object, ctypes.c_char_p]),
    (python.PyCapsule_SetName, ctypes.c_int, [ctypes.py_object, ctypes.c_char_p]),
    (python.PyCapsule_New, ctypes.py_object, [POINTER, ctypes.c_char_p, POINTER]),
    (bridge.stream, POINTER, []),
    (bridge.change, POINTER, [POINTER, POINTER]),
]:
    function.restype, function.argtypes = result, parameters

ours = bridge.stream()
with torch.cuda.stream(torch.cuda.Stream()):
    values = torch.arange(6.0, device="cuda").reshape(2, 3)
    given = torch.zeros_like(values)
    torch.cuda._sleep(200_000_000)  # A consumer that did not wait would see zeros.
    given.copy_(values)
    address = given.data_ptr()
    capsule = given.T.__dlpack__(stream=ours, max_version=(1, 0))
taken = python.PyCapsule_GetPointer(capsule, NAME)
python.PyCapsule_SetName(capsule, USED)
del given, values

LEGACY_DEFAULT_STREAM = 1
back = torch.from_dlpack(python.PyCapsule_New(bridge.change(taken, LEGACY_DEFAULT_STREAM), NAME, None))
print(back.tolist(), "same memory:", back.data_ptr() == address)
held = torch.cuda.memory_allocated()
del back
print("bytes held:", held, "then", torch.cuda.memory_allocated())
