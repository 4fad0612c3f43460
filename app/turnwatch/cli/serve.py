import typer

from turnwatch.cli.options import DataDir, Host, Model, Port

commands = typer.Typer()


@commands.command()
def demo(host: Host = None, port: Port = None, model: Model = None) -> None:
    """Run the embedded system with simulated live traffic."""
    from turnwatch.demo import run_demo
    from turnwatch_core.settings import load_settings

    run_demo(load_settings(host=host, port=port, model=model))


@commands.command()
def serve(
    host: Host = None, port: Port = None, data_dir: DataDir = None, model: Model = None
) -> None:
    """Serve the API and console; without Kafka, the whole pipeline."""
    from turnwatch.bootstrap import server
    from turnwatch_core.settings import load_settings

    settings = load_settings(host=host, port=port, data_dir=data_dir, model=model)
    if settings.kafka:
        from turnwatch.bootstrap.cluster import open_cluster_gateway

        server.serve(settings, open_cluster_gateway)
    else:
        from turnwatch.bootstrap.embedded import open_embedded_gateway

        server.serve(settings, open_embedded_gateway)
