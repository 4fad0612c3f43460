"""The `turnwatch` command. Each command imports what it needs when it runs, so --help is quick."""

import gc
import logging
import sys

import typer

from turnwatch.cli import (
    backup,
    cluster,
    erase,
    evaluate,
    grafana,
    infer,
    insights,
    learning,
    models,
    replay,
    score,
    serve,
    surveys,
    train,
)
from turnwatch_core.errors import InputError, UnavailableError

app = typer.Typer(
    help="Live risk scores and handoffs for chatbot and IVR dialogs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (
    *(serve, score, train, evaluate, replay, surveys, insights, learning, models),
    *(erase, backup, cluster, infer, grafana),
):
    app.add_typer(module.commands)


def main() -> None:
    gc.set_threshold(2000, 2, 500)  # a full collection walks every open dialog, and finds nothing
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for client in ("aiokafka", "clickhouse_driver", "kafka"):  # we report their failures, once
        logging.getLogger(client).setLevel(logging.CRITICAL)
    try:
        app(prog_name="turnwatch")
    except (InputError, UnavailableError) as error:
        print(f"turnwatch: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
