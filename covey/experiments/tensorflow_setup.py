"""Process-wide TensorFlow settings, which can be made only before its first operation."""

import contextlib
import functools

import tensorflow as tf

from covey import resources, tensorflow_memory
from covey.console import warn
from covey.experiments.experiment import Experiment
from covey.extras import install_command
from covey.replay.quiet import silenced

# Idle logical devices cost nothing, and a later run in the same script may want replicas.
_LOGICAL_CPUS = 8


def configure(threads: int, replicas: int = 1, use_gpu: bool = True) -> None:
    """Where TensorFlow has already started, what it started with stays."""
    tensorflow_memory.stop_leak_of_tensors()
    tensorflow_memory.share_heaps()
    tf.get_logger().setLevel("ERROR")
    with contextlib.suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(threads)
    with contextlib.suppress(RuntimeError):
        cpu = tf.config.list_physical_devices("CPU")[0]
        devices = [tf.config.LogicalDeviceConfiguration()] * max(replicas, _LOGICAL_CPUS)
        tf.config.set_logical_device_configuration(cpu, devices)
    if not use_gpu:
        with contextlib.suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")
    _start_xla()


def configure_to_train(experiment: Experiment) -> None:
    configure(experiment.settings.threads, replicas_of(experiment))
    _warn_of_unusable_gpus()


def replicas_of(experiment: Experiment) -> int:
    # It may come before `prepare`, which refuses an agent that is not a builder.
    return max(getattr(x, "replicas", 1) for x in experiment.builders.values())


def describe_devices(experiment: Experiment) -> str:
    gpus = tf.config.get_visible_devices("GPU")[: replicas_of(experiment)]
    names = [tf.config.experimental.get_device_details(x).get("device_name", "?") for x in gpus]
    used = ", ".join(f"GPU {index} ({name})" for index, name in enumerate(names))
    return f"it trains on {used or 'the CPU'}."


@functools.cache
def _warn_of_unusable_gpus() -> None:
    """TensorFlow's own warning is among the messages that Covey silences."""
    if tf.config.list_physical_devices("GPU") or not resources.gpus():
        return
    built = tf.sysconfig.get_build_info()
    needs = f"CUDA {built.get('cuda_version')} and cuDNN {built.get('cudnn_version')}"
    warn(
        f"this machine has a GPU that TensorFlow cannot use. It needs {needs}, and a driver for "
        f"them. TF_CPP_MIN_LOG_LEVEL=0 shows what is missing, and {resources.VISIBLE_GPUS}= keeps "
        f"to the CPU. On Python 3.11, this installs the libraries:\n  {install_command('gpu')}"
    )


@functools.cache
def _start_xla() -> None:
    # The first compilation announces itself at every log level.
    with silenced():
        tf.function(tf.square, jit_compile=True, autograph=False)(tf.constant(0.0))
