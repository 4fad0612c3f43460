"""Opens an ONNX graph for one core."""

import onnxruntime


def create_session(graph: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # calls are too small to share out; scale by processes
    return onnxruntime.InferenceSession(
        graph,
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers={"SkipLayerNormFusion"},  # its kernel is slower than the two it fuses
    )
