"""Saves a live model's torch modules in its directory, and loads them."""

from copy import deepcopy
from pathlib import Path

import msgspec
import safetensors.torch

from turnwatch_inference.encoder.backends import create_onnx_reader, create_torch_reader
from turnwatch_inference.features.words import Vocabulary
from turnwatch_inference.model.bilstm_model import BiLstmModel
from turnwatch_inference.model.directory import (
    BILSTM_KIND,
    ENCODER_FILE_NAMES,
    STEP,
    TRANSFORMER_KIND,
    VOCABULARY,
    WEIGHTS,
    ModelFiles,
    read_model_files,
    report_damage,
    write_model_files,
)
from turnwatch_inference.model.live import LiveModel
from turnwatch_inference.model.transformer_model import TransformerModel

_HALF_PRECISION = ("encoder.vectors.weight", "wording.weight")  # nearly all of a BiLSTM's size


def save_model(model: LiveModel, directory: Path) -> None:
    tensors = {
        name: tensor.cpu().contiguous().clone() for name, tensor in model.state_dict().items()
    }
    if isinstance(model, BiLstmModel):
        kind, contents = BILSTM_KIND, {VOCABULARY: msgspec.json.encode(model.vocabulary.tokens)}
        tensors |= {name: tensors[name].half() for name in _HALF_PRECISION}
    else:
        assert isinstance(model, TransformerModel)
        from turnwatch_inference.model.export import export_step  # the exporter is slow to import

        kind, contents = TRANSFORMER_KIND, {STEP: export_step(deepcopy(model).cpu())}
        contents |= dict(zip(ENCODER_FILE_NAMES, model.reader.files, strict=True))
    contents[WEIGHTS] = safetensors.torch.save(tensors)
    write_model_files(ModelFiles(kind, model.config, contents), directory)


def load_model(directory: Path, device: str = "cpu") -> LiveModel:
    files = read_model_files(directory)
    with report_damage(directory):
        model: LiveModel
        if files.kind == BILSTM_KIND:
            tokens = msgspec.json.decode(files.contents[VOCABULARY], type=list[str])
            model = BiLstmModel(files.config, Vocabulary(tokens))
        elif device == "cpu":
            model = TransformerModel(files.config, create_onnx_reader(files.get_encoder_files()))
        else:
            reader = create_torch_reader(files.get_encoder_files(), device)
            model = TransformerModel(files.config, reader)
        model.load_state_dict(safetensors.torch.load(files.contents[WEIGHTS]))
    return model.to(device).eval()
