"""`freshness check`."""

from pathlib import Path

import click
from click.core import ParameterSource

from tracker.cli.options import contracts_option, format_option, option
from tracker.cli.output import print_json, print_rows, printable
from tracker.formats.contracts import load_contracts
from tracker.formats.contracts.review import review
from tracker.formats.contracts.schema import contract_schema
from tracker.formats.contracts.summary import summarise, summarise_fully


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@contracts_option(required=False)
@format_option()
@option("--schema", is_flag=True, help="Print the JSON Schema of the contract file, for editors.")
def check(
    paths: tuple[Path, ...], contract_paths: tuple[Path, ...], output_format: str, schema: bool
) -> None:
    """Validate the contracts in PATHS, and show how each was understood.

    Notes and warnings go to stderr and leave the exit code at 0.
    """
    if schema:
        print_json(contract_schema())
        return
    if not paths and not contract_paths:
        raise click.UsageError("give a contract file or folder")
    if (
        paths
        and click.get_current_context().get_parameter_source("contract_paths") is ParameterSource.ENVIRONMENT
    ):
        contract_paths = ()
    contracts = load_contracts([*paths, *contract_paths])
    warnings = review(contracts)
    if output_format == "json":
        rows = list(map(summarise_fully, contracts.contracts))
        print_json(
            {
                "contracts": rows,
                "tracers": [*contracts.tracers],
                "notes": contracts.notes,
                "warnings": warnings,
            }
        )
    else:
        print_rows(
            list(map(summarise, contracts.contracts)),
            output_format,
            ("pipeline", "owner", "source", "promise"),
        )
    for kind, messages in (("note", contracts.notes), ("warning", warnings)):
        for message in messages:
            click.echo(f"{kind}: {printable(message)}", err=True)
