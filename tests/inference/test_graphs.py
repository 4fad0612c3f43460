"""The GPU's path. On the CPU, a trace stands in for a graph: it too freezes shapes and branches."""

from functools import cache, partial
from random import Random

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from tests.inference.test_model_serving import (
    create_bilstm_model,
    create_random_turns,
    create_request,
    flatten_predictions,
    load_starter,
    score_whole,
)
from turnwatch_core.errors import InputError
from turnwatch_inference.encoder.backends import create_torch_reader
from turnwatch_inference.encoder.torch_encoder import load_network
from turnwatch_inference.engine import graphs, trial
from turnwatch_inference.engine.graphs import GraphedEncoder, GraphedStates
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_inference.engine.torch_states import create_torch_scorer
from turnwatch_inference.engine.trial import ENCODER_TOLERANCE, TOLERANCE, create_verified_scorer
from turnwatch_inference.engine.utterance_cache import UtteranceCache
from turnwatch_inference.features.utterances import get_contents
from turnwatch_inference.manifest import STARTER
from turnwatch_inference.model.files import load_model

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
Unrecorded = partial(GraphedStates, record=lambda step: step)


def traced(function):
    """As a graph does, every replay overwrites the results of the last."""
    replay, results = make_fx(lambda: tree_leaves(function()))(), function()

    def replay_in_place():
        for old, new in zip(tree_leaves(results), replay(), strict=True):
            old.copy_(new)
        return results

    return replay_in_place


@pytest.fixture
def small_buckets(monkeypatch):
    for module in (graphs, trial):
        monkeypatch.setattr(module, "BUCKETS", (4, 16))
    monkeypatch.setattr(GraphedStates, "step_turns", 16)
    monkeypatch.setattr(GraphedEncoder, "row_counts", (2, 4))
    monkeypatch.setattr(GraphedEncoder, "max_rows", 4)
    monkeypatch.setattr(GraphedEncoder, "lengths", (8, 64))


@cache
def dialogs():
    rng = Random(0)
    return {
        f"d{index}": create_random_turns(rng, rng.choice([3, 12, 12, 70])) for index in range(24)
    }


def measure_worst_difference(scorer):
    """From float32 on the CPU, over batches of every size, with dialogs that sit some out."""
    rng, found = Random(1), {name: [] for name in dialogs()}
    while waiting := [name for name, turns in dialogs().items() if len(found[name]) < len(turns)]:
        names = rng.sample(waiting, rng.randint(1, len(waiting)))
        ends = [len(found[name]) + rng.choice([1, 1, 1, 5]) for name in names]
        asked = [
            create_request(name, dialogs()[name], len(found[name]), end)
            for name, end in zip(names, ends, strict=True)
        ]
        for name, predictions in zip(names, scorer.score(asked), strict=True):
            found[name] += predictions
    return np.max(
        [
            np.abs(
                flatten_predictions(found[name]) - flatten_predictions(score_whole(dialogs()[name]))
            ).max()
            for name in found
        ]
    )


def test_replays_with_padding_and_half_precision_stay_within_tolerance(small_buckets):
    scorer = create_torch_scorer(
        load_starter(), "test", 2**22, partial(GraphedStates, record=traced)
    )
    assert 0 < measure_worst_difference(scorer) < TOLERANCE


def test_padding_touches_no_dialog_even_with_every_slot_taken(small_buckets):
    class Exact(GraphedStates):
        def _convert_for_storage(self, state):
            return state

    scorer = create_torch_scorer(
        load_starter(), "test", 2**18, partial(Exact, record=lambda step: step)
    )
    assert scorer.slots.capacity < len(dialogs())
    assert measure_worst_difference(scorer) < 1e-5


def test_half_precision_nearly_doubles_the_dialogs_in_a_budget():
    eager, half = (
        create_torch_scorer(load_starter(), "a", 2**24),
        create_torch_scorer(load_starter(), "b", 2**24, Unrecorded),
    )
    assert half.slots.capacity > 1.7 * eager.slots.capacity


class OnDeviceOnly(TorchDispatchMode):
    """Meta tensors have no values to read back, and any other tensor has come from the host."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        tensors = [leaf for leaf in tree_leaves((arguments, options)) if torch.is_tensor(leaf)]
        assert all(tensor.is_meta or not tensor.dim() for tensor in tensors), operation
        return operation(*arguments, **options or {})


def test_the_encoder_does_nothing_that_a_capture_forbids():
    network = load_network(load_starter().reader.files, torch.device("meta"), torch.float16)
    token_ids = torch.zeros(3, 16, dtype=torch.long, device="meta")
    with torch.no_grad(), OnDeviceOnly():
        assert len(network(token_ids)) == 3


def test_a_window_s_output_depends_on_no_bucket_or_earlier_batch(small_buckets):
    rng, device = Random(0), torch.device("cpu")
    network = load_network(load_starter().reader.files, device, torch.float32)
    encoder = GraphedEncoder(network, device, traced)
    for lengths in [64, 2, 8, 9, 3, 40, 5, 7, 6, 2, 30], [4], [9, 2, 3, 8]:
        windows = [rng.choices(range(1000), k=length) for length in lengths]
        expected = torch.cat([network(torch.tensor([window])) for window in windows]).detach()
        np.testing.assert_allclose(encoder(windows)(), expected, atol=1e-4)


@pytest.mark.parametrize("create_model", [lambda: load_model(STARTER), create_bilstm_model])
def test_the_step_does_nothing_that_a_capture_forbids(create_model):
    model = create_model().to("meta")
    states = Unrecorded(model, 2**22)
    slots, inputs = torch.arange(3, device="meta"), model.create_blank_inputs(3)
    with torch.no_grad(), OnDeviceOnly():
        assert states.step_on_device(slots, *inputs).request.shape == (3, 1)


@cache
def load_float32_starter():
    """With the encoder that a GPU loads."""
    model = load_model(STARTER)
    model.reader = create_torch_reader(model.reader.files, "cpu")
    return model


def uses_graphs(scorer):
    """For the encoder, and for the step."""
    encoder = scorer.utterances.read_uncached.__self__.start_encoder
    return isinstance(encoder, GraphedEncoder), isinstance(scorer.states, GraphedStates)


def stale(step):
    results = step()
    return lambda: results


def not_finite(step):
    return lambda: tree_map(
        lambda values: values * torch.nan if values.is_floating_point() else values, step()
    )


def refusing(_):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize(
    ("record", "warning"),
    [(lambda step: step, ""), (stale, "differ"), (not_finite, "nan"), (refusing, "not permitted")],
)
def test_only_a_fast_path_that_matches_serves(small_buckets, caplog, record, warning):
    scorer = create_verified_scorer(load_float32_starter(), "test", 2**22, lambda: record)
    assert uses_graphs(scorer) == (not warning, not warning)
    assert [warning in message for message in caplog.messages] == [True, True] * bool(warning)
    assert not scorer.slots


def test_a_budget_beyond_the_device_is_refused():
    with pytest.raises(InputError, match="no room"):
        load_scorer(memory_budget=2**60)


@needs_gpu
@pytest.mark.parametrize(("eager", "tolerance"), [(True, 1e-5), (False, TOLERANCE)])
def test_the_gpu_matches_the_cpu(eager, tolerance):
    """Given the same encodings: the int8 encoder's distance from float32 has its own test."""
    scorer = load_scorer(eager=eager)
    assert uses_graphs(scorer) == (not eager, not eager)
    scorer.utterances = UtteranceCache(load_starter().read, 1000)
    assert measure_worst_difference(scorer) < tolerance


@needs_gpu
def test_the_gpu_s_encoder_matches_float32_on_the_cpu():
    contents = get_contents([turn for turns in dialogs().values() for turn in turns])
    actual, expected = (
        np.array([utterance.encoding for utterance in read(contents)])
        for read in (load_scorer().utterances.read, load_float32_starter().read)
    )
    assert 0 < np.abs(actual - expected).max() < ENCODER_TOLERANCE
