"""ONNX's files, as `Format` describes."""

import json
from collections.abc import Mapping
from typing import Any

import onnx
import onnxruntime
import tf2onnx

from covey.errors import UsageError
from covey.exporting.formats import Runner
from covey.exporting.graphs import FrozenGraph

STAND_INS: dict[str, str] = {}

_OPSET = 15
_METADATA_KEY = "covey"
_ONLY_FATAL_MESSAGES = 4  # What goes wrong is raised too.


def convert(graph: FrozenGraph, description: Mapping[str, Any]) -> bytes:
    tensors = graph.inputs | graph.outputs
    model, _ = tf2onnx.convert.from_graph_def(
        graph.function.graph.as_graph_def(),
        input_names=[x.name for x in graph.inputs.values()],
        output_names=[x.name for x in graph.outputs.values()],
        tensors_to_rename={x.name: name for name, x in tensors.items()},
        opset=_OPSET,
    )
    # tf2onnx leaves in an operation that it cannot convert.
    if lacking := {x.op_type for x in model.graph.node if not onnx.defs.has(x.op_type, x.domain)}:
        raise UsageError(
            f"the policy uses {', '.join(sorted(lacking))}, which tf2onnx cannot convert. Try "
            ".tflite, or build its network from other operations."
        )
    # It also drops the inputs that nothing reads, and gives each batch axis another name.
    for values, ports in ((model.graph.input, "inputs"), (model.graph.output, "outputs")):
        del values[:]
        for port in description[ports]:
            kind = tf2onnx.tf_utils.map_tf_dtype(tensors[port["name"]].dtype)
            values.append(onnx.helper.make_tensor_value_info(port["name"], kind, port["shape"]))
    model.graph.name = "policy"
    model.graph.doc_string = f'A policy from Covey. The metadata "{_METADATA_KEY}" describes it.'
    onnx.helper.set_model_props(model, {_METADATA_KEY: json.dumps(description)})
    return model.SerializeToString()


def load(contents: bytes) -> Runner:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL_MESSAGES
    options.intra_op_num_threads = 1  # Idle threads spin while the environment steps.
    session = onnxruntime.InferenceSession(contents, options, ["CPUExecutionProvider"])
    names = [x.name for x in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))
