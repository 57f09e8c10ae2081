"""Puts a table into the performance page, between its two markers."""

from collections.abc import Iterable
from pathlib import Path


def publish(page: Path | None, marker: str, lines: Iterable[str]) -> None:
    table = "".join(f"{line}\n" for line in lines)
    print(table, flush=True)
    if page:
        before, _, rest = page.read_text().partition(f"<!-- {marker} -->\n")
        after = rest[rest.index(f"<!-- /{marker} -->") :]
        page.write_text(f"{before}<!-- {marker} -->\n{table}{after}")
