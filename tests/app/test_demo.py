from tests.support.server import Server, wait_until


def test_the_demo_ranks_simulated_chats_and_calls_and_touches_nothing_real(tmp_path):
    with Server(tmp_path, command="demo", clickhouse="not even an address") as server:

        def list_channels():
            return {dialog["channel"] for dialog in server.get("/v1/dialogs")["dialogs"]}

        wait_until(lambda: list_channels() == {"chat", "ivr"})
        dialogs = server.get("/v1/dialogs")["dialogs"]
        risks = [dialog["risk"] for dialog in dialogs]
        assert risks == sorted(risks, reverse=True)
        assert all(dialog["dialog_id"].startswith("simulated") for dialog in dialogs)
        assert "<title>" in server.http.get("/").text
    assert not (tmp_path / "turnwatch-data").exists()
