"""From a model's directory to a scorer."""

from pathlib import Path

from turnwatch_core.errors import InputError
from turnwatch_core.extras import require_extra
from turnwatch_core.scoring import Scorer
from turnwatch_inference.encoder.backends import create_onnx_reader
from turnwatch_inference.engine.devices import get_best_device
from turnwatch_inference.engine.onnx_states import OnnxStates
from turnwatch_inference.engine.scorer import MEMORY_BUDGET, ONNX_MEMORY_BUDGET, LiveScorer
from turnwatch_inference.manifest import STARTER, Manifest, read_manifest
from turnwatch_inference.model.directory import (
    FILE_NAMES,
    STEP,
    TRANSFORMER_KIND,
    read_model_files,
    report_damage,
)


def load_scorer(
    directory: Path | None = None, memory_budget: int | None = None, *, eager: bool = False
) -> Scorer:
    """The model in `directory`, or else the starter model. `eager` forgoes the GPU's fast path."""
    directory = directory or STARTER
    manifest = read_manifest(directory)
    if manifest.kind == TRANSFORMER_KIND and get_best_device() == "cpu":
        return load_onnx_scorer(directory, memory_budget or ONNX_MEMORY_BUDGET)
    if manifest.kind in FILE_NAMES:
        return _load_torch_scorer(
            directory, manifest.version, memory_budget or MEMORY_BUDGET, eager
        )
    return _load_router_scorer(directory, manifest, memory_budget)


def load_onnx_scorer(directory: Path, memory_budget: int = ONNX_MEMORY_BUDGET) -> LiveScorer:
    files = read_model_files(directory)
    with report_damage(directory):
        reader = create_onnx_reader(files.get_encoder_files())
        states = OnnxStates(files.contents[STEP], memory_budget)
    return LiveScorer(files.config, files.version, reader.read, states)


def _load_torch_scorer(directory: Path, version: str, memory_budget: int, eager: bool) -> Scorer:
    require_extra("torch", f"the BiLSTM model {version}")
    import torch

    from turnwatch_inference.engine.graphs import CudaRecorder
    from turnwatch_inference.engine.torch_states import create_torch_scorer
    from turnwatch_inference.engine.trial import create_verified_scorer
    from turnwatch_inference.model.files import load_model

    torch.set_num_threads(1)  # its steps are too small to share out; scale by processes
    torch.backends.cudnn.allow_tf32 = False  # or a GPU's LSTM would not be float32
    torch.backends.cuda.enable_cudnn_sdp(False)  # it compiles a kernel for each new shape
    model = load_model(directory, get_best_device())
    if model.device.type == "cuda" and not eager:
        return create_verified_scorer(model, version, memory_budget, CudaRecorder)
    return create_torch_scorer(model, version, memory_budget)


def _load_router_scorer(directory: Path, manifest: Manifest, memory_budget: int | None) -> Scorer:
    require_extra("transformers", f"the {manifest.kind} model {manifest.version}")
    from turnwatch_inference.router import model as router
    from turnwatch_inference.router.scorer import RouterScorer

    if manifest.kind != router.KIND:
        raise InputError(f"{directory} holds an unknown kind of model: {manifest.kind}")
    model = router.load_router(directory, manifest)
    return RouterScorer(model, manifest.version, load_scorer(STARTER, memory_budget))
