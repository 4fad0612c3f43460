"""An LLM judge's agreement with a corpus's labels.

python -m benchmarks.learner.judge DATA CORPUS --url http://127.0.0.1:8080/v1 --model NAME
"""

import argparse
import asyncio
import os
from pathlib import Path

import httpx

from benchmarks.learner.corpora import read_labelled_dialogs
from turnwatch.services.learning.judge import request_outcome
from turnwatch.services.learning.review import compute_agreement
from turnwatch_core.dialogs import Dialog
from turnwatch_core.errors import UnavailableError
from turnwatch_core.settings import Judge
from turnwatch_storage.review import Agreement


async def report_agreement(judge: Judge, dialogs: list[Dialog]) -> None:
    pairs = []
    async with httpx.AsyncClient() as http:
        for dialog in dialogs:
            try:
                outcome = await request_outcome(http, judge, dialog.turns)
                pairs.append((bool(dialog.labels.failed), outcome == "not_solved"))
            except UnavailableError as error:
                print(f"{dialog.dialog_id}: {error}")
    counts = Agreement(
        compared=len(pairs),
        agreed=sum(person == judged for person, judged in pairs),
        person_failed=sum(person for person, _ in pairs),
        judge_failed=sum(judged for _, judged in pairs),
    )
    print(f"{counts} of {len(dialogs)} dialogs; kappa {compute_agreement(counts).kappa}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds CORPUS/test.jsonl.gz")
    parser.add_argument("corpus")
    parser.add_argument("--url", required=True, help="its key, if any, is read from JUDGE_API_KEY")
    parser.add_argument("--model", required=True)
    parser.add_argument("--dialogs", type=int, default=30)
    options = parser.parse_args()
    judge = Judge(url=options.url, model=options.model, api_key=os.environ.get("JUDGE_API_KEY"))
    dialogs = read_labelled_dialogs(options.data, options.corpus, "test")[: options.dialogs]
    asyncio.run(report_agreement(judge, dialogs))


if __name__ == "__main__":
    main()
