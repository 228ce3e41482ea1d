"""Arrays in the stand-in's memory, as another library would hand them over by DLPack."""

import ctypes
from ctypes import byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p

import numpy

DRIVER = ctypes.CDLL("libcuda.so.1")
CODES = {"i": 0, "f": 2}
CAPSULE_NAME = b"dltensor"

new_capsule, contents = ctypes.pythonapi.PyCapsule_New, ctypes.pythonapi.PyCapsule_GetPointer
new_capsule.restype, contents.restype = ctypes.py_object, c_void_p


class Managed(ctypes.Structure):
    _fields_ = [
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
        ("owner", c_void_p * 2),
    ]


def enter():
    context = c_void_p()
    assert DRIVER.cuInit(0) == DRIVER.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    DRIVER.cuCtxPushCurrent_v2(context)


class GpuArray:
    """A copy of an array without gaps. Its upload is left waiting on the default stream."""

    def __init__(self, array, number=0):
        enter()
        self.source, address, length = array.copy("K"), c_uint64(), c_size_t(array.nbytes)
        assert DRIVER.cuMemAlloc_v2(byref(address), length) == 0
        DRIVER.cuMemcpyHtoDAsync_v2(address, c_void_p(self.source.ctypes.data), length, None)
        DRIVER.cuCtxPopCurrent_v2(byref(c_void_p()))
        sizes = c_int64 * array.ndim
        strides = sizes(*(step // array.itemsize for step in self.source.strides))
        dtype = CODES[array.dtype.kind], 8 * array.itemsize, 1
        self.managed = Managed(
            address, (2, number), array.ndim, *dtype, sizes(*array.shape), strides
        )

    def __dlpack__(self, *, stream=None):
        return new_capsule(byref(self.managed), CAPSULE_NAME, None)

    def __dlpack_device__(self):
        return tuple(self.managed.device)


def downloaded(value):
    capsule = value.__dlpack__(stream=1)
    own = Managed.from_address(contents(ctypes.py_object(capsule), CAPSULE_NAME))
    assert tuple(own.device) == value.__dlpack_device__() == (2, 0)
    kind = next(kind for kind, code in CODES.items() if code == own.code)
    flat = numpy.empty(numpy.prod(own.shape[: own.ndim], dtype=int), f"{kind}{own.bits // 8}")
    enter()
    DRIVER.cuMemcpyDtoHAsync_v2(
        c_void_p(flat.ctypes.data), c_uint64(own.data), c_size_t(flat.nbytes), None
    )
    DRIVER.cuStreamSynchronize(None)
    DRIVER.cuCtxPopCurrent_v2(byref(c_void_p()))
    strides = [step * flat.itemsize for step in own.strides[: own.ndim]]
    return numpy.lib.stride_tricks.as_strided(flat, own.shape[: own.ndim], strides).copy()
