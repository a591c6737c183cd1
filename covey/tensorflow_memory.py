"""Stops TensorFlow's leaks, and gives back what it would keep after a run, by private interfaces.

Without this, a run on Python 3.11 grows by 0.1 MB a second, and a process by 140 MB for each run.
"""

import contextlib
import ctypes
import gc
import inspect
import sys
import threading
from collections.abc import Iterator

import tensorflow as tf
from tensorflow.core.framework import tensor_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import ops

_M_ARENA_MAX = -8  # In glibc's malloc.h.
_ARENAS = 2
_TP_NEW = 39 * ctypes.sizeof(ctypes.c_void_p)  # Its place in CPython's `PyTypeObject`.
# The resource that holds what XLA has compiled, with its C++ type: in TensorFlow 2.15 and in 2.8.
_XLA_CACHES = {
    "xla_device_compiler": (
        "N10tensorflow14DeviceCompilerIN3xla15LocalExecutableENS1_11LocalClientEEE"
    ),
    "xla_cache": "N10tensorflow19XlaCompilationCacheE",
}
_HASH_PART = 2**62

_libc = ctypes.CDLL(None)
_tracing = threading.Lock()


def stop_leak_of_tensors() -> None:
    """On Python 3.11 `object.__new__` makes room for attributes, which an eager tensor never frees.

    A plain allocation leaves that until one is set.
    """
    own, objects = (
        ctypes.c_void_p.from_address(id(x) + _TP_NEW) for x in (ops.EagerTensor, object)
    )
    if sys.version_info[:2] == (3, 11) and own.value == objects.value:
        own.value = ctypes.cast(ctypes.pythonapi.PyType_GenericNew, ctypes.c_void_p).value


def share_heaps() -> None:
    """glibc gives threads heaps of their own, and what one has freed is of no use to the others."""
    _libc.mallopt(_M_ARENA_MAX, _ARENAS)


def return_freed_pages() -> None:
    _libc.malloc_trim(0)


@contextlib.contextmanager
def releasing_compiled_code() -> Iterator[None]:
    """Frees the block's graphs. The script's own compiled functions compile again when called."""
    try:
        yield
    finally:
        with _tracing:
            _forget_own_gradients()
        for device in tf.config.list_logical_devices():
            empty_xla_cache(device.name)
        gc.collect()
        return_freed_pages()


@contextlib.contextmanager
def without_stack_traces() -> Iterator[None]:
    """Traces operations without their Python stacks, of which XLA keeps copies for good."""
    with _tracing:
        keep = getattr(pywrap_tf_session, "TF_SetOpStackTrace", None)  # 2.8 has no such leak.
        pywrap_tf_session.TF_SetOpStackTrace = lambda *_: None
        try:
            yield
        finally:
            pywrap_tf_session.TF_SetOpStackTrace = keep


def _forget_own_gradients() -> None:
    """`tf.custom_gradient` registers a function for each use, which holds on to its graph."""
    registered = ops._gradient_registry._registry
    for name in [x for x in registered if x.startswith("CustomGradient-")]:
        function = registered[name]["type"]
        for inner in ("tape_grad_fn", "grad_fn"):
            if inspect.isfunction(function):
                function = inspect.getclosurevars(function).nonlocals.get(inner)
        if str(getattr(function, "__module__", "")).startswith("covey."):
            del registered[name]


def empty_xla_cache(device: str) -> bool:
    """Returns whether there was one."""
    for name, kind in _XLA_CACHES.items():
        # A handle needs the 64-bit hash of the type. Python can get all of it but two bits.
        known = int(tf.strings.to_hash_bucket(kind, _HASH_PART))
        for hash_code in range(known, 2**64, _HASH_PART):
            handle = tensor_pb2.TensorProto(dtype=tf.resource.as_datatype_enum)
            handle.resource_handle_val.add(
                device=f"/job:localhost/replica:0/task:0{device}",
                container="localhost",
                name=name,
                hash_code=hash_code,
            )
            with tf.device(device), contextlib.suppress(tf.errors.OpError):
                resource = tf.io.parse_tensor(handle.SerializeToString(), tf.resource)
                tf.raw_ops.DestroyResourceOp(resource=resource, ignore_lookup_error=False)
                return True
    return False
