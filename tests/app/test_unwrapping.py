"""Every way in stores the text that the file readers produce."""

import pytest

from tests.support.pipeline import make_user_turn
from tests.support.server import Server
from turnwatch_core.files import parse_dialog

EMAIL = (
    "<p>My card <b>4111</b> 1111 1111 1111 was declined</p>"
    "<p>Kind regards,<br>Jane Doe<br>Customer Service Manager</p>"
    "<blockquote>How can I help?</blockquote>"
)
EXPECTED_TEXT = "My card [card] was declined"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("unwrapping"))
    server.module = "tests.support.scripted"
    with server:
        yield server


def get_stored_texts(server, dialog_id, turn_count):
    return [turn["text"] for turn in server.wait_for_dialog(dialog_id, turn_count)["turns"]]


def test_events_routed_turns_and_replayed_files_store_equal_text(server):
    dialog = parse_dialog({"dialog_id": "d", "turns": [{"role": "user", "text": EMAIL}]})
    server.send(make_user_turn(EMAIL), make_user_turn(dialog.turns[0].text))
    server.http.post("/v1/route", json=make_user_turn(EMAIL)).raise_for_status()
    assert get_stored_texts(server, "d", 3) == [EXPECTED_TEXT] * 3


def test_a_resent_history_matches_its_unwrapped_turns(server):
    history = [
        {"role": "user", "content": EMAIL},
        {"role": "assistant", "content": "Try **another** card."},
        {"role": "user", "content": "<p>ok</p>"},
    ]
    for turn_count in (2, 3):
        payload = {"dialog_id": "history", "messages": history[:turn_count]}
        server.http.post("/v1/connectors/openai", json=payload).raise_for_status()
        texts = get_stored_texts(server, "history", turn_count)
    assert texts == [EXPECTED_TEXT, "Try another card.", "ok"]
