"""`nbstream serve`."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from nbstream.cli import kafka, terminal
from nbstream.cli import options as shared
from nbstream.errors import InputError

_KAFKA_OPTIONS = "config", "bootstrap", "client", "name", "set", "property"


def serve(
    context: typer.Context,
    model: Annotated[
        Path | None, Argument(help="A model file. Leave it out to follow a learner on Kafka.")
    ] = None,
    host: shared.Host = "127.0.0.1",
    port: shared.Port = 8000,
    token_file: shared.TokenFile = None,
    max_body_bytes: shared.MaxBodyBytes = 1_000_000,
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
        token=shared.token_in(token_file),
        max_body_bytes=max_body_bytes,
    )
