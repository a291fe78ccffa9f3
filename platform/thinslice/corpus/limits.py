"""How large a table may be, once unpacked."""

from thinslice.errors import InputError

MAX_BYTES = 500_000_000
MAX_CELLS = 50_000_000


def limit_bytes(name: str, size: int) -> None:
    _limit(name, size, MAX_BYTES, "bytes")


def limit_cells(name: str, cells: int) -> None:
    _limit(name, cells, MAX_CELLS, "cells")


def _limit(name: str, size: int, most: int, unit: str) -> None:
    if size > most:
        raise InputError(
            f"{name} unpacks to {size:,} {unit} or more, over the limit of {most:,} for a table. "
            "Keep only the columns and rows that you need."
        )
