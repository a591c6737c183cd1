"""What a kind of file provides. Importing this loads neither TensorFlow nor a converter."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from covey.exporting.graphs import FrozenGraph

Runner = Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]  # From inputs to outputs.

MODULES = {".onnx": "covey.exporting.onnx_files", ".tflite": "covey.exporting.tflite_files"}


class Format(Protocol):
    """One of `MODULES`.

    Attributes:
        STAND_INS: the dtype that it gives in place of each one that it lacks.
    """

    STAND_INS: Mapping[str, str]

    def convert(self, graph: "FrozenGraph", description: Mapping[str, Any]) -> bytes:
        """Returns a file's contents, or raises `UsageError` for an operation that it lacks."""

    def load(self, contents: bytes) -> Runner:
        """Opens a file in the runtime that its users will have."""
