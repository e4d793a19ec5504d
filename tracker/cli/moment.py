"""Options of the commands that answer for one moment, from event files or from a running tracker."""

import time
from functools import wraps
from pathlib import Path
from typing import Any

import click

from tracker.cli.inputs import read_options
from tracker.cli.options import Handler, api_options, contracts_option, instant, option, require_one
from tracker.formats.contracts import load_contracts


def moment_options(handler: Handler) -> Handler:
    """Gives the handler `files`, `read_options` and `now`, and either `contracts` or else `api`."""

    @click.argument("files", nargs=-1, type=click.Path(path_type=Path, allow_dash=True))
    @contracts_option(required=False)
    @option("--now", type=instant, metavar="TIME", help="As of this time; later events are ignored.")
    @api_options
    @read_options
    @wraps(handler)
    def with_moment(
        files: tuple[Path, ...], contract_paths: tuple[Path, ...], now: int | None, api: object, **rest: Any
    ) -> Any:
        if files and not contract_paths:
            raise click.UsageError("FILES need --contracts")
        if not files:
            require_one(files=files, url=api)
            if now:
                raise click.UsageError("--now is for FILES; a running tracker answers for the present")
        contracts = load_contracts(contract_paths) if files else None
        return handler(files=files, contracts=contracts, now=now or int(time.time() * 1000), api=api, **rest)

    return with_moment
