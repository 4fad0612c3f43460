import time

import numpy as np
import pytest

from tests.support.pipeline import Pipeline, make_bot_turn, make_end, make_user_turn
from turnwatch_core.records import DialogTrace
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_storage.writer import Writer
from turnwatch_streams.step import DialogStep


@pytest.fixture(scope="module")
def pipeline():
    pipeline = Pipeline(now=time.time())
    pipeline.step = DialogStep(load_scorer(), pipeline.settings)
    texts = {
        "parcel": "My parcel has not arrived",
        "package": "My package was never delivered",
        "password": "How do I reset my password?",
    }
    for dialog_id, text in texts.items():
        greetings = make_user_turn("Hi", dialog_id), make_bot_turn("Hello!", dialog_id)
        pipeline.send(*greetings, make_user_turn(text, dialog_id), make_end(dialog_id))
    return pipeline


def test_dialogs_on_one_subject_have_similar_vectors(pipeline):
    parcel, package, password = (
        record.trace.subject.to_array() for record in pipeline.get_records(DialogTrace)
    )
    assert parcel @ parcel == pytest.approx(1, abs=0.01)
    assert parcel @ package > parcel @ password + 0.1


def test_scores_carry_no_vector(pipeline):
    for turn in pipeline.get_turns():
        assert turn.prediction.vector is None and "vector" not in turn.format_score()


def test_the_vector_is_stored_with_its_encoder(pipeline, database):
    record = pipeline.get_records(DialogTrace)[0]
    Writer(database).write([record])
    [(encoder_id, subject)] = database.execute("SELECT encoder_id, subject FROM dialog_traces")
    assert encoder_id == record.trace.subject.encoder_id
    np.testing.assert_allclose(subject, record.trace.subject.to_array(), atol=1e-4)
