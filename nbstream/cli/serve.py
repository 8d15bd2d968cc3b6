"""`nbstream serve`."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nbstream.cli import kafka, terminal
from nbstream.errors import InputError

_KAFKA_OPTIONS = "config", "bootstrap", "client", "name", "set", "property"


def serve(
    context: typer.Context,
    model: Annotated[
        Path | None, Argument(help="A model file. Leave it out to follow a learner on Kafka.")
    ] = None,
    host: Annotated[
        str, Option(envvar="NBSTREAM_HTTP_HOST", help="Beyond loopback, it needs a token.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option(min=0, max=65535, envvar="NBSTREAM_HTTP_PORT", help="0 takes any free one.")
    ] = 8000,
    token_file: Annotated[
        Path | None, Option(help="Holds the bearer token, in place of NBSTREAM_TOKEN.")
    ] = None,
    max_body_bytes: Annotated[int, Option(min=1, help="The largest request.")] = 1_000_000,
    config: kafka.Config = None,
    bootstrap: kafka.Bootstrap = None,
    client: kafka.Client = None,
    name: kafka.Name = None,
    set: kafka.Set = None,
    property: kafka.Property = None,
) -> None:
    """Answer POST /predict over HTTP, always with the newest model. Nothing is learnt."""
    given = [option for option in _KAFKA_OPTIONS if context.params[option]]
    if model and given:
        raise InputError(f"--{given[0]} is for following Kafka, so leave out the MODEL")
    if not (model or given or os.environ.get("NBSTREAM_BOOTSTRAP")):
        raise InputError("give a MODEL file, or --bootstrap to follow a learner on Kafka")
    from nbstream import serving

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.ERROR)
    logging.getLogger("nbstream.serving").setLevel(logging.INFO)
    if model:
        terminal.announce_compiling()
    serving.serve(
        model or kafka.settings_from(context),
        host=host,
        port=port,
        token=token_file.read_text("utf-8-sig", "replace").strip() if token_file else None,
        max_body_bytes=max_body_bytes,
    )
