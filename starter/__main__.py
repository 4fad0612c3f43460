"""Builds the starter model from our texts, public corpora and a pretrained encoder."""

import argparse
from pathlib import Path

from starter import corpus, texts
from starter.dialog_model import train_dialog_model
from starter.encoder_build import build_encoder
from turnwatch_inference.encoder.backends import create_onnx_reader
from turnwatch_inference.manifest import STARTER, check_writable
from turnwatch_inference.model.files import save_model


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m starter", description=__doc__)
    parser.add_argument("data", type=Path, help="holds a directory for each public corpus")
    parser.add_argument("--out", type=Path, default=STARTER)
    parser.add_argument(
        "--checkpoints",
        type=Path,
        default=Path("build/starter"),
        help="where an interrupted build resumes from; delete it to start afresh",
    )
    parser.add_argument("--steps", type=int, default=9_000, help="of the encoder's first stage")
    arguments = parser.parse_args()
    check_writable(arguments.out)
    arguments.checkpoints.mkdir(parents=True, exist_ok=True)

    messages, dialogs = corpus.read_own_messages(), corpus.read_own_dialogs()
    corpora = corpus.read_public_corpora(arguments.data)
    labelled = texts.collect_texts(messages, dialogs, corpora)
    reader = create_onnx_reader(build_encoder(labelled, arguments.steps, arguments.checkpoints))
    save_model(train_dialog_model(reader, dialogs, messages, corpora), arguments.out)


main()
