"""Turn an exported transformer's matrix products into 8-bit ones, with no calibration data.

ONNX Runtime's own dynamic quantiser has one scale for a whole tensor, and a vision transformer's few huge
activations then round the others away. Here each token has its own scale, and groups of channels are first mixed by a
Hadamard rotation, which spreads such outliers and is undone in the weights (QuaRot: Ashkboos et al., 2024).
"""

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

GROUP = 32
_WEIGHT_LEVELS = 63  # not 127: AVX2 adds pairs of products in 16 bits, which would overflow
_ROTATION = np.array([[(-1) ** (i & j).bit_count() for j in range(GROUP)] for i in range(GROUP)]) / GROUP**0.5
_MICROSOFT = make_opsetid("com.microsoft", 1)
_CONSTANTS = {
    "q.rotation": _ROTATION.astype(np.float32),
    "q.groups": np.array([-1, GROUP]),
    "q.last": np.array([-1]),
    "q.tiny": np.array(1e-20, np.float32),
    "q.step": np.array(1 / 127, np.float32),
    "q.zero": np.array(128, np.uint8),
}


def quantised(exported: bytes) -> bytes:
    model = onnx.load_from_string(exported)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes, added, prepared = [], dict(_CONSTANTS), set()
    for node in model.graph.node:
        weight = tensors.get(node.input[1]) if node.op_type == "MatMul" else None
        if weight is None or len(weight.dims) != 2 or weight.dims[0] % GROUP:
            nodes.append(node)
            continue
        x, w, y = node.input[0], weight.name, node.output[0]
        added[f"{w}.q"], added[f"{w}.scale"] = _rounded(numpy_helper.to_array(weight))
        if x not in prepared:  # queries, keys and values share an input
            prepared.add(x)
            nodes += _to_bytes(x)
        nodes += _product(x, w, y)
    if not prepared:
        raise ValueError("it has no transformer layers to quantise")
    used = {name for node in nodes for name in node.input}
    kept = [tensor for name, tensor in tensors.items() if name in used]
    kept += [numpy_helper.from_array(array, name) for name, array in added.items()]
    graph = make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, kept)
    opsets = [*model.opset_import, _MICROSOFT]
    return make_model(graph, opset_imports=opsets, ir_version=model.ir_version).SerializeToString()


def quantised_product(weight: np.ndarray) -> bytes:
    """A model of `x @ weight` alone. It is rounded in single precision, as that is done each time a model loads."""
    rounded, scale = _rounded(weight, _CONSTANTS["q.rotation"])
    arrays = _CONSTANTS | {"w.q": rounded, "w.scale": scale}
    x, y = ([make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, None])] for name in "xy")
    tensors = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    graph = make_graph([*_to_bytes("x"), *_product("x", "w", "y")], "product", x, y, tensors)
    return make_model(graph, opset_imports=[make_opsetid("", 20), _MICROSOFT], ir_version=9).SerializeToString()


def _product(x: str, w: str, y: str) -> list[onnx.NodeProto]:
    inputs = [f"{x}.q", f"{w}.q", "q.step", f"{w}.scale", "q.zero"]
    return [
        make_node("MatMulIntegerToFloat", inputs, [f"{y}.q"], domain=_MICROSOFT.domain),
        make_node("Mul", [f"{y}.q", f"{x}.scale"], [y]),
    ]


def _rounded(weight: np.ndarray, rotation: np.ndarray = _ROTATION) -> tuple[np.ndarray, np.ndarray]:
    """(in, out) floats -> rotated integers, and a scale for each output."""
    rotated = (weight.T.reshape(-1, GROUP) @ rotation).reshape(weight.T.shape)  # (out, in), as torch stores it
    scale = np.maximum(rotated.max(1), -rotated.min(1)) / _WEIGHT_LEVELS + 1e-20
    rotated /= scale[:, None]
    return np.rint(rotated, out=rotated).astype(np.int8).T, scale.astype(np.float32)


def _to_bytes(x: str) -> list[onnx.NodeProto]:
    """Nodes that make `x`.q and `x`.scale."""
    return [
        make_node("Shape", [x], [f"{x}.shape"]),
        make_node("Reshape", [x, "q.groups"], [f"{x}.groups"]),
        make_node("MatMul", [f"{x}.groups", "q.rotation"], [f"{x}.mixed"]),
        make_node("Reshape", [f"{x}.mixed", f"{x}.shape"], [f"{x}.rotated"]),
        make_node("Abs", [f"{x}.rotated"], [f"{x}.size"]),
        make_node("ReduceMax", [f"{x}.size", "q.last"], [f"{x}.peak"]),
        make_node("Add", [f"{x}.peak", "q.tiny"], [f"{x}.scale"]),
        make_node("Div", [f"{x}.rotated", f"{x}.scale"], [f"{x}.unit"]),
        make_node("QuantizeLinear", [f"{x}.unit", "q.step", "q.zero"], [f"{x}.q"]),
    ]
