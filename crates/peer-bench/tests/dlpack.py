"""Passes a framework's tensors through the dlpack_bridge library and back, on its default stream.

The arguments are the library's path, and `torch`, `cupy` or `jax`. It prints the name of each case
that passes, and the cause of each that fails.
"""

import ctypes
import os
import sys
import traceback

import numpy

POINTER, BOOL = ctypes.c_void_p, ctypes.c_bool
NAMES = {True: b"dltensor_versioned", False: b"dltensor"}
USED_NAMES = {True: b"used_dltensor_versioned", False: b"used_dltensor"}
python, bridge = ctypes.pythonapi, ctypes.CDLL(sys.argv[1])
for function, result, parameters in [
    (python.PyCapsule_GetName, ctypes.c_char_p, [ctypes.py_object]),
    (python.PyCapsule_GetPointer, POINTER, [ctypes.py_object, ctypes.c_char_p]),
    (python.PyCapsule_SetName, ctypes.c_int, [ctypes.py_object, ctypes.c_char_p]),
    (python.PyCapsule_New, ctypes.py_object, [POINTER, ctypes.c_char_p, POINTER]),
    (bridge.stream, POINTER, []),
    (bridge.synchronize, None, []),
    (bridge.take, POINTER, [POINTER, BOOL]),
    (bridge.make, POINTER, [ctypes.c_uint32]),
    (bridge.report, ctypes.c_char_p, [POINTER]),
    (bridge.address, ctypes.c_uint64, [POINTER]),
    (bridge.device, None, [POINTER, POINTER]),
    (bridge.give, POINTER, [POINTER, BOOL, POINTER]),
]:
    function.restype, function.argtypes = result, parameters


class RustTensor:
    """A tensor that the library holds. A framework's `from_dlpack` takes it, once."""

    def __init__(self, held):
        self.held = held
        self.report = bridge.report(held).decode()
        self.address = bridge.address(held)

    @classmethod
    def take(cls, tensor, on_host=False):
        stream = None if on_host else bridge.stream()
        capsule = tensor.__dlpack__(stream=stream, max_version=(1, 1))
        is_versioned = python.PyCapsule_GetName(capsule) == NAMES[True]
        held = bridge.take(python.PyCapsule_GetPointer(capsule, NAMES[is_versioned]), is_versioned)
        python.PyCapsule_SetName(capsule, USED_NAMES[is_versioned])
        return cls(held)

    def __dlpack_device__(self):
        answer = (ctypes.c_int32 * 2)()
        bridge.device(self.held, answer)
        return tuple(answer)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        is_versioned = max_version is not None and max_version >= (1, 0)
        pointer = bridge.give(self.held, is_versioned, stream)
        return python.PyCapsule_New(pointer, NAMES[is_versioned], None)


# The frameworks' names of element types, and Rust's.
COMMON_TYPES = {
    "bool": "Bool", "int8": "i8", "int16": "i16", "int32": "i32", "int64": "i64",
    "uint8": "u8", "uint16": "u16", "uint32": "u32", "uint64": "u64",
    "float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64",
    "complex64": "Complex<f32>", "complex128": "Complex<f64>",
}
FLOAT8_TYPES = {"float8_e4m3fn": "F8E4M3", "float8_e5m2": "F8E5M2"}


def expect(found, wanted):
    assert found == wanted, f"found {found}, wanted {wanted}"


def sample(rust_type):
    """Four values of a type, how Rust prints them, and what the library makes the last one."""
    if rust_type == "Bool":
        return [True, False, True, False], "[true, false, true, false]", True
    if rust_type.startswith("Complex"):
        printed = ", ".join(f"Complex {{ re: {n}.0, im: -0.5 }}" for n in range(4))
        return [complex(n, -0.5) for n in range(4)], f"[{printed}]", 6
    values = {"u": [0, 1, 2, 200], "i": [0, 1, -2, 3]}.get(rust_type[0], [0.0, 1.5, -2.0, 3.0])
    return values, str(values), 6


def round_trip(framework, name, rust_type):
    values, printed, last = sample(rust_type)
    given = framework.make_late(numpy.array(values).reshape(2, 2), name)
    ours = RustTensor.take(given)
    address = framework.address(given)
    dtype = given.dtype
    del given
    back = framework.from_dlpack(ours)
    expect(framework.values(back), [values[:2], [values[2], last]])
    expect(ours.report, f"{rust_type} Device [2, 2] [2, 1] {printed}")
    expect((ours.address, framework.address(back), back.dtype), (address, address, dtype))


def takes_our_memory(framework, memory):
    ours = RustTensor(bridge.make(["device", "pinned", "managed"].index(memory)))
    back = framework.from_dlpack(ours)
    expect((framework.values(back), framework.address(back)), ([1, 2, 6], ours.address))


class Torch:
    types = COMMON_TYPES | FLOAT8_TYPES | {"complex32": "Complex<f16>"}
    our_memory = ["device", "pinned"]

    def __init__(self):
        import torch

        self.torch = torch
        self.from_dlpack = torch.from_dlpack

    def make_late(self, values, name):
        """A tensor whose values arrive after a delay, so that a consumer that did not wait shows."""
        values = self.torch.from_numpy(values).to(getattr(self.torch, name)).cuda()
        late = self.torch.zeros_like(values)
        self.torch.cuda._sleep(50_000_000)
        return late.copy_(values)

    def address(self, tensor):
        return tensor.data_ptr()

    def values(self, tensor):
        return tensor.cpu().to(self.torch.complex128).tolist()

    def case_transposed_and_freed(self):
        before = self.settled_bytes()
        ours = RustTensor.take(self.make_late(numpy.arange(6).reshape(2, 3), "int32").T)
        expect(ours.report, "i32 Device [3, 2] [1, 3] [0, 1, 2, 3, 4, 5]")
        back = self.from_dlpack(ours)
        expect(back.tolist(), [[0, 3], [1, 4], [2, 6]])
        expect(self.torch.cuda.memory_allocated() - before, 512)
        del back
        expect(self.settled_bytes(), before)

    def settled_bytes(self):
        """PyTorch's allocated bytes, once the library has called the deleters that are due."""
        bridge.synchronize()
        return self.torch.cuda.memory_allocated()

    def case_scalar_and_empty(self):
        for given, report, values in [
            (self.torch.tensor(2.0), "f32 Device [] [] [2.0]", 6.0),
            (self.torch.zeros(0, 3), "f32 Device [0, 3] [3, 1] []", []),
        ]:
            ours = RustTensor.take(given.cuda())
            expect((ours.report, self.from_dlpack(ours).tolist()), (report, values))

    def case_pinned(self):
        given = self.torch.arange(3).pin_memory()
        ours = RustTensor.take(given, on_host=True)
        back = self.from_dlpack(ours)
        expect((back.tolist(), back.data_ptr(), back.is_pinned()), ([0, 1, 6], given.data_ptr(), True))
        expect(ours.report, "i64 Pinned [3] [1] [0, 1, 2]")

    def case_read_only(self):
        array = self.torch.arange(3).pin_memory().numpy()
        array.flags.writeable = False
        ours = RustTensor.take(array, on_host=True)
        expect(ours.report, "i64 Pinned [3] [1] read-only [0, 1, 2]")
        back = numpy.from_dlpack(ours)
        expect((back.tolist(), back.ctypes.data, back.flags.writeable), ([0, 1, 2], array.ctypes.data, False))

    def case_type_that_rust_lacks(self):
        given = self.torch.tensor([1, 2], dtype=self.torch.uint8).cuda().view(self.torch.float4_e2m1fn_x2)
        ours = RustTensor.take(given)
        expect(ours.report, "DLDataType { code: 17, bits: 4, lanes: 2 } Device [2] [1] bytes [1, 2]")
        back = self.from_dlpack(ours)
        expect((back.dtype, back.data_ptr()), (given.dtype, given.data_ptr()))


class CuPy:
    types = COMMON_TYPES
    our_memory = ["device", "managed"]

    def __init__(self):
        import cupy
        import ml_dtypes  # It gives NumPy, and so CuPy, the name "bfloat16".

        self.cupy = cupy
        self.from_dlpack = cupy.from_dlpack
        source = 'extern "C" __global__ void spin() { for (long long t = clock64(); clock64() - t < 50000000;); }'
        self.spin = cupy.RawKernel(source, "spin")

    def make_late(self, values, name):
        values = self.cupy.asarray(values.astype(name))
        late = self.cupy.zeros(values.shape, values.dtype)
        self.spin((1,), (1,), ())
        late.data.copy_from_device_async(values.data, values.nbytes)
        return late

    def address(self, tensor):
        return tensor.data.ptr

    def values(self, tensor):
        return tensor.get().astype(complex).tolist()

    def case_managed(self):
        with self.cupy.cuda.using_allocator(self.cupy.cuda.malloc_managed):
            given = self.make_late(numpy.arange(3), "int64")
        ours = RustTensor.take(given)
        back = self.from_dlpack(ours)
        expect((back.get().tolist(), back.data.ptr), ([0, 1, 6], given.data.ptr))
        expect(ours.report, "i64 Managed [3] [1] [0, 1, 2]")

    def case_reversed(self):
        given = self.make_late(numpy.arange(4), "int32")[::-1]
        ours = RustTensor.take(given)
        expect(ours.report, "i32 Device [4] [-1] [0, 1, 2, 3]")
        back = self.from_dlpack(ours)
        expect((back.get().tolist(), back.data.ptr), ([6, 2, 1, 0], given.data.ptr))


class Jax:
    types = COMMON_TYPES | FLOAT8_TYPES
    our_memory = ["device"]

    def __init__(self):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax

        jax.config.update("jax_enable_x64", True)
        self.jax = jax
        self.from_dlpack = jax.dlpack.from_dlpack

    def make_late(self, values, name):
        # JAX queues a jitted function, and returns its result before that has run.
        values = self.jax.device_put(values[::-1].astype(getattr(self.jax.numpy, name)))
        return self.jax.jit(lambda rows: rows[::-1])(values)

    def address(self, tensor):
        return tensor.unsafe_buffer_pointer()

    def values(self, tensor):
        return numpy.asarray(tensor).astype(complex).tolist()

    def case_pinned(self):
        place = self.jax.sharding.SingleDeviceSharding(self.jax.devices()[0], memory_kind="pinned_host")
        given = self.jax.device_put(numpy.arange(3), place).block_until_ready()
        ours = RustTensor.take(given, on_host=True)
        expect(ours.report, "i64 Pinned [3] [1] [0, 1, 2]")
        back = self.from_dlpack(ours)
        expect((numpy.asarray(back).tolist(), self.address(back)), ([0, 1, 6], ours.address))


def run(name, case, *arguments):
    try:
        case(*arguments)
        print(name, end=" ", flush=True)
    except Exception:
        print(f"\n{name} failed: {traceback.format_exc()}", file=sys.stderr)


framework = {"torch": Torch, "cupy": CuPy, "jax": Jax}[sys.argv[2]]()
for name, rust_type in framework.types.items():
    run(name, round_trip, framework, name, rust_type)
for memory in framework.our_memory:
    run(f"our_{memory}", takes_our_memory, framework, memory)
for name in dir(framework):
    if name.startswith("case_"):
        run(name.removeprefix("case_"), getattr(framework, name))
