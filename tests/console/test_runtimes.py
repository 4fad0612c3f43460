"""The console's main job, with the starter model, embedded and on Kafka."""

import pytest
from playwright.sync_api import expect

from tests.support.server import wait_until

OPENING = [
    {"role": "user", "text": "I was charged twice on my last bill"},
    {"role": "bot", "text": "I can help with your bill. Which month is it for?"},
]
TROUBLE = [
    {"role": "user", "text": "January", "status": "no_match"},
    {"role": "bot", "text": "Sorry, I didn't understand.", "activity_type": "reprompt"},
    {"role": "user", "text": "useless, get me a person", "operator_request": True},
]


@pytest.fixture
def server(new_server, tmp_path):
    with new_server(tmp_path, '[policy]\nmode = "live"') as server:
        yield server


def test_a_dialog_rises_is_handed_off_claimed_judged_and_ends(server, open_console):
    def send_turns(turns, dialog_id="troubled"):
        server.send(*({"dialog_id": dialog_id, "language": "en"} | turn for turn in turns))

    server.http.put("/v1/agents/english-1", json={"languages": ["en"]}).raise_for_status()
    server.http.put("/v1/agents/french-1", json={"languages": ["fr"]}).raise_for_status()
    send_turns(OPENING, "calm")
    console = open_console()
    expect(console.row("calm")).to_be_visible()
    send_turns(OPENING)
    row = console.row("troubled")
    expect(row).to_be_visible()

    send_turns(TROUBLE)
    expect(row).to_contain_text("Handed to english-1")
    wait_until(lambda: console.ranking() == ["troubled", "calm"])
    expect(console.page.locator("#roster li").first).to_have_text("english-11/1")
    console.open("troubled")
    expect(console.turns).to_have_count(5)
    expect(console.turns.last).to_contain_text("Asks for a person")
    stored = server.wait_for_dialog("troubled", turns=5)["turns"]
    shown = console.turns.locator(".risk").all_inner_texts()
    assert [int(risk) for risk in shown] == pytest.approx(
        [100 * turn["risk"] for turn in stored], abs=0.51
    )

    console.button("Claim").click()
    expect(row).to_contain_text("Claimed by you")
    console.button("Right call").click()
    wait_until(lambda: server.wait_for_dialog("troubled")["labels"] == {"verdict": "right_call"})
    expect(console.pane).to_contain_text("admin: Claim")
    send_turns([{"role": "agent", "agent_id": "english-1", "text": "I have refunded it."}])
    expect(row).to_contain_text("With english-1")

    send_turns([{"type": "end"}])
    expect(row).to_have_count(0)
    expect(console.pane).to_contain_text("Ended")
    expect(console.page.locator("#roster")).to_contain_text("Room for 2 dialogs")
