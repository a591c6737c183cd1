"""Process-wide TensorFlow settings, which can be made only before its first operation."""

import contextlib
import functools

import tensorflow as tf

from covey import tensorflow_memory
from covey.experiments.experiment import Experiment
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
    with contextlib.suppress(RuntimeError):
        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)
        if not use_gpu:
            tf.config.set_visible_devices([], "GPU")
    _start_xla()


def configure_to_train(experiment: Experiment) -> None:
    # It may come before `prepare`, which refuses an agent that is not a builder.
    replicas = max(getattr(x, "replicas", 1) for x in experiment.builders.values())
    configure(experiment.settings.threads, replicas)


@functools.cache
def _start_xla() -> None:
    # The first compilation announces itself at every log level.
    with silenced():
        tf.function(tf.square, jit_compile=True, autograph=False)(tf.constant(0.0))
