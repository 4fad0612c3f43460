from typing import Annotated

import typer

from turnwatch.cli.options import Host

commands = typer.Typer()


@commands.command()
def infer(
    host: Host = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes a free one.")] = 8500,
    memory: Annotated[
        float,
        typer.Option(min=0.01, help="GiB of dialog state for each model in each process."),
    ] = 1.5,
    processes: Annotated[
        int, typer.Option(min=1, max=256, help="Each takes a core and a share of the callers.")
    ] = 1,
    eager: Annotated[
        bool, typer.Option("--eager", help="On a GPU: plain float32, without CUDA graphs.")
    ] = False,
    require_gpu: Annotated[
        bool, typer.Option("--require-gpu", help="Exit instead of falling back to the CPU.")
    ] = False,
) -> None:
    """Run models for many workers, on a GPU if there is one."""
    from turnwatch.bootstrap.infer import run_infer
    from turnwatch_core.settings import load_settings

    run_infer(
        load_settings(host=host),
        port,
        memory_budget=int(memory * 2**30),
        process_count=processes,
        eager=eager,
        require_gpu=require_gpu,
    )
