"""A restart reads its checkpoint a page at a time."""

from turnwatch_storage import journal as journal_module
from turnwatch_storage.journal import LogFile, TableJournal


def test_pages_hold_the_whole_checkpoint(database, tmp_path, monkeypatch):
    monkeypatch.setattr(journal_module, "_PAGE_KEYS", 2)
    journal = TableJournal(database, LogFile(tmp_path / "logs"), "a")
    expected = {
        key: key.encode() + b"\xff" for key in ("\tx", "100%", "B", "a'\\", "é", "😀", "\uff5a")
    }
    journal.save_checkpoint(0, dict.fromkeys([*expected, "A", "b"], b"old"))
    journal.save_checkpoint(1, expected | {"A": None, "b": None})
    offset, state = journal.open_checkpoint()
    assert (offset, dict(state)) == journal.load_checkpoint() == (1, expected)
    assert "A" not in state and "" not in state
