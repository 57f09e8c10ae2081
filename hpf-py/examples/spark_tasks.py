"""Many Spark tasks add to one archive in one commit, and then read it back by ranges of positions.

For DataFrames, `hpf.spark` does both.

Usage: python spark_tasks.py LOCATION, or the same through `spark-submit`.

On a cluster, every executor needs the `hpf` package, and LOCATION must be a URL or a shared path.
"""

import sys
from collections.abc import Iterable, Iterator

from pyspark.sql import SparkSession

import hpf

FILES = 100_000
TASKS = 16


def stage(location: str, numbers: Iterable[int]) -> Iterator[hpf.Staged]:
    # Only one attempt at each task gets its result to the driver.
    with hpf.Writer(location) as writer:
        for number in numbers:
            writer.put(f"squares/{number:08}.txt", str(number**2).encode())
        yield writer.stage()


def add_up(dataset: hpf.Dataset[tuple[str, bytes]], positions: slice) -> int:
    return sum(int(data) for _name, data in dataset[positions])


def main(location: str) -> None:
    with SparkSession.builder.appName("hpf").getOrCreate() as session:
        spark = session.sparkContext
        staged = spark.range(FILES, numSlices=TASKS).mapPartitions(lambda it: stage(location, it))
        hpf.commit(location, staged.collect(), message="squares")

        # The dataset is pickled with its generation, so every task sees the same positions.
        dataset = hpf.Dataset(location, prefix="squares")
        ranges = [slice(start, start + 5000) for start in range(0, len(dataset), 5000)]
        total = spark.parallelize(ranges, TASKS).map(lambda part: add_up(dataset, part)).sum()
    print(f"{len(dataset)} files add up to {total}")


if __name__ == "__main__":
    main(sys.argv[1])
