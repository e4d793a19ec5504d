"""Contract files of every supported format, as one `ContractSet`."""

from tracker.formats.contracts.files import contract_files
from tracker.formats.contracts.loading import load_contracts, parse_contracts

__all__ = ["contract_files", "load_contracts", "parse_contracts"]
