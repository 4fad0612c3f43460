"""Dialog files for tests, made from the demo's model-written dialogs."""

import json
from importlib.resources import files


def write_dialogs(path, copies=1):
    lines = (files("turnwatch") / "demo" / "dialogs.jsonl").read_text().splitlines()
    dialogs = [
        dialog | {"dialog_id": f"{dialog['dialog_id']}-{copy}"}
        for copy in range(copies)
        for dialog in map(json.loads, lines)
    ]
    for dialog in dialogs:
        for index, turn in enumerate(dialog["turns"]):
            turn["offset"] = 7.3 * index
    path.write_text("".join(json.dumps(dialog) + "\n" for dialog in dialogs))
    return dialogs
