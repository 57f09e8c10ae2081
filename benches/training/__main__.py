"""Measures `hpf.Stream` beside other loaders, and writes its tables into the performance page.

Run it as `python -m training` in `benches/`, with the server of `scripts/s3-local` started. It
needs what `training/requirements.txt` lists, curl, and Debian's `dataset-fashion-mnist`.
"""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path

from page import publish

from . import server


def main() -> None:
    # Before the peers are imported, since they read some of their settings then.
    proxy = server.Proxy()
    server.point_clients_at(proxy.port)
    from . import mixing, scale, speed, traffic

    suites: dict[str, Callable[[Path], Iterable[str]]] = {
        "speed": speed.table,
        "mixing": mixing.table,
        "traffic": lambda scratch: traffic.table(scratch, proxy),
        "scale": scale.table,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="a folder for the data, which is kept")
    parser.add_argument("--only", choices=suites, action="append", help="by default all")
    parser.add_argument("--page", type=Path, help="without it, the tables are only printed")
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    for suite in options.only or suites:
        publish(options.page, f"training-{suite}", suites[suite](options.scratch.resolve()))


if __name__ == "__main__":
    main()
