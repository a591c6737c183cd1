"""TensorFlow Lite's files, with builtin operations only, as `Format` describes."""

import re
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from covey.errors import UsageError
from covey.exporting.formats import Runner
from covey.exporting.graphs import FrozenGraph
from covey.exporting.tflite_ops import RULES

STAND_INS = {
    **dict.fromkeys(("float16", "float64"), "float32"),
    **dict.fromkeys(("int8", "int16", "uint16"), "int32"),
    **dict.fromkeys(("uint32", "uint64"), "int64"),
}


def convert(graph: FrozenGraph, description: Mapping[str, Any]) -> bytes:
    del description  # TFLite's interpreter could not read it back.
    function = graph.rewritten(RULES)
    # Only with a module does the file get a signature, which holds the names.
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module())
    try:
        return converter.convert()
    except Exception as error:
        if not (lacking := re.findall(r"(?:Select|Custom) ops: (.*)", str(error))):
            raise
        raise UsageError(
            f"the policy uses {', '.join(lacking)} in a way that TFLite has no builtin operation "
            "for. Export it as .onnx, or build its network from other operations."
        ) from error


def load(contents: bytes) -> Runner:
    run = tf.lite.Interpreter(model_content=contents).get_signature_runner()
    return lambda inputs: run(**inputs)
