"""The estimator's file: one ONNX model that joins the backbone and the head."""

import io
import warnings

import onnx
import torch
from onnx.utils import Extractor

from rover_dqn.perception.canonical_view import BEAM_WIDTH_PIXELS, FULL_SIZE, GEOMETRY_CHANNEL_COUNT
from rover_dqn.perception.range_estimator import FORMAT, FORMAT_KEY
from rover_dqn.pretraining.head import FEATURE_COUNT, Head

HEAD_PREFIX = "head."
_DYNAMIC_AXES = {
    "image": {0: "batch", 1: "height", 2: "width"},
    "geometry": {0: "batch", 2: "rows", 3: "beams"},
    "features": {0: "batch", 1: "token_rows", 2: "token_columns"},
    "mixture": {0: "batch", 2: "components", 3: "beams"},
}


def trace_module(
    module: torch.nn.Module, input_names: list[str], output_name: str
) -> onnx.ModelProto:
    """Return `module` as a model for views of any size, whose weights keep their names."""
    width, height = FULL_SIZE
    grid_shape = height // BEAM_WIDTH_PIXELS, width // BEAM_WIDTH_PIXELS
    examples = {
        "image": torch.zeros(2, height, width, 3, dtype=torch.uint8),
        "geometry": torch.zeros(2, GEOMETRY_CHANNEL_COUNT, *grid_shape),
        "features": torch.zeros(2, 8, 12, FEATURE_COUNT),
    }
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(examples[name] for name in input_names),
            buffer,  # type: ignore[arg-type]
            input_names=input_names,
            output_names=[output_name],
            dynamic_axes={name: _DYNAMIC_AXES[name] for name in (*input_names, output_name)},
            opset_version=20,
            do_constant_folding=not isinstance(module, Head),
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


def join_models(backbone: onnx.ModelProto, head: Head) -> bytes:
    """Return the contents of an estimator's file."""
    model = trace_module(head, ["image", "geometry", "features"], "mixture")
    graph = onnx.compose.add_prefix_graph(
        model.graph, HEAD_PREFIX, rename_inputs=False, rename_outputs=False
    )
    joined_graph = onnx.helper.make_graph(
        [*backbone.graph.node, *graph.node],
        "range_estimator",
        graph.input[:2],
        graph.output,
        [*backbone.graph.initializer, *graph.initializer],
        value_info=backbone.graph.output,
    )
    model.graph.CopyFrom(joined_graph)
    onnx.helper.set_model_props(model, {FORMAT_KEY: FORMAT})
    return model.SerializeToString()


def split_model(model: onnx.ModelProto) -> tuple[onnx.ModelProto, Head]:
    """Return the backbone and the head of an estimator."""
    weights = {
        initializer.name.removeprefix(HEAD_PREFIX): torch.tensor(
            onnx.numpy_helper.to_array(initializer)
        )
        for initializer in model.graph.initializer
        if initializer.name.startswith(HEAD_PREFIX)
    }
    head = Head()
    head.load_state_dict(weights)
    return Extractor(model).extract_model(["image"], ["features"]), head
