"""Measures diff, sync, bundles and the Spark data source, for docs/performance.md.

It needs the servers of scripts/with-servers, nginx, Java and PySpark.
"""

import argparse
import contextlib
import functools
import json
import os
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import hpf
from page import publish

REPOSITORY = Path(__file__).parents[1]
HPF = os.environ.get("HPF", REPOSITORY / "target/release/hpf")
S3_LOCAL = REPOSITORY / "scripts/s3-local"
MILLION = 1_000_000
NGINX = """daemon off; master_process off; pid {0}/pid; error_log {0}/errors; events {{}}
http {{ access_log {0}/log; client_body_temp_path {0}; proxy_temp_path {0}; fastcgi_temp_path {0};
  uwsgi_temp_path {0}; scgi_temp_path {0}; server {{ listen 127.0.0.1:{1}; root {0}; }} }}"""

Rows = Iterator[tuple[str, str]]


def run(*words: object) -> subprocess.CompletedProcess[bytes]:
    command = [str(word) for word in words]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)


def bytes_written(*words: object) -> int:
    stats = run(HPF, "--stats", *words).stderr
    return int(re.findall(rb"bytes_written=(\d+)", stats)[0])


def in_turns(rounds: int, *jobs: Callable[[], object]) -> tuple[list[float], float]:
    """The median seconds of each job, and the median ratio of the first's to the second's."""

    def seconds(job: Callable[[], object]) -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    times = [[seconds(job) for job in jobs] for _ in range(rounds)]
    medians = [statistics.median(column) for column in zip(*times, strict=True)]
    return medians, statistics.median(row[0] / row[1] for row in times)


def name(number: int) -> str:
    return f"{number % 1000:03}/{number:07}.json"


def synthetic(folder: Path, count: int) -> Path:
    """Generation 1 has `count` short JSON texts, and generation 2 ten changes."""
    path, rng = folder / f"{count}.hpf", random.Random(1)
    if not path.exists():
        with hpf.Writer(path) as writer:
            for number in range(count):
                text = {"id": number, "label": rng.choice(["cat", "dog"]), "score": rng.random()}
                writer.put(name(number), json.dumps(text | {"source": "camera trap " * 8}).encode())
            writer.commit()
            for number in rng.sample(range(count), 10):
                writer.put(name(number), b"changed")
    return path


def size_of(archive: Path) -> int:
    return sum(file.stat().st_size for file in archive.glob("*/*"))


def bucket() -> str:
    return f"hpf-test/sharing/{uuid.uuid4().hex}"


def diffs(folder: Path, _corpus: Path) -> Rows:
    large, small = synthetic(folder, MILLION), synthetic(folder, MILLION // 10)
    assert len(run(HPF, "diff", large, 1).stdout.splitlines()) == 10
    times, ratio = in_turns(
        51, lambda: run(HPF, "diff", large, 1), lambda: run(HPF, "diff", small, 1)
    )
    yield (
        "`diff` of ten changes among 1M entries, and among 100k",
        f"{times[0] * 1e3:.1f} ms and {times[1] * 1e3:.1f} ms, {ratio:.2f}x",
    )


def syncs(folder: Path, corpus: Path) -> Rows:
    archive = folder / "synced.hpf"
    run(HPF, "pack", "--keep-links", archive, corpus)
    times, ratio = in_turns(
        5,
        lambda: run(HPF, "sync", archive, f"s3://{bucket()}"),
        lambda: run(S3_LOCAL, "rclone", "copy", archive, f"test:{bucket()}"),
    )
    yield (
        f"First `sync` of `{corpus.name}` to S3, and `rclone copy`",
        f"{times[0]:.2f} s and {times[1]:.2f} s, {ratio:.2f}x",
    )
    copy, rng, file = f"s3://{bucket()}", random.Random(1), folder / "new"
    run(HPF, "sync", archive, copy)
    written = 0
    for number in range(100):
        file.write_bytes(rng.randbytes(4096))
        written += bytes_written("put", archive, f"new/{number}", file)
    sent = bytes_written("sync", archive, copy)
    run(HPF, "verify", copy)
    yield (
        "After 100 puts of 4 KiB: bytes sent by the next `sync`, and written by the puts",
        f"{sent / 1e6:.2f} MB and {written / 1e6:.2f} MB, {sent / written:.2f}x",
    )


def get_each(reader: hpf.Reader, names: list[str]) -> None:
    for it in names:
        reader[it]


def bundled(label: str, archive: Path, bundle: Path) -> Rows:
    hpf.bundle(archive, bundle)
    hpf.compact(archive, purge=True)
    readers = [hpf.Reader(bundle), hpf.Reader(archive)]
    names = random.Random(1).choices(readers[0].list(), k=10_000)
    _, ratio = in_turns(31, *(functools.partial(get_each, it, names) for it in readers))
    yield (
        f"A bundle of {label} against its compacted archive: size, and time of random gets",
        f"{bundle.stat().st_size / size_of(archive):.4f}x and {ratio:.2f}x",
    )


@contextlib.contextmanager
def nginx(folder: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(NGINX.format(folder, port))
    with subprocess.Popen(["nginx", "-e", "stderr", "-c", folder / "nginx.conf"]) as server:
        try:
            while not (folder / "pid").exists():
                assert server.poll() is None, "nginx did not start"
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def bundles(folder: Path, corpus: Path) -> Rows:
    run(HPF, "pack", "--keep-links", folder / "corpus.hpf", corpus)
    yield from bundled(f"`{corpus.name}`", folder / "corpus.hpf", folder / "corpus.bundle")
    yield from bundled("1M entries", synthetic(folder, MILLION), folder / "million.bundle")
    reader, counts = hpf.Reader(folder / "million.bundle"), []
    with nginx(folder) as url:
        for number in random.Random(1).sample(range(MILLION), 100):
            os.truncate(folder / "log", 0)
            assert (
                run(HPF, "get", f"{url}/million.bundle", name(number)).stdout
                == reader[name(number)]
            )
            time.sleep(0.02)  # nginx logs a request after it has replied
            counts.append((folder / "log").read_text().count("GET"))
    yield "Requests to nginx for a cold `get` among 1M entries: the most in 100", str(max(counts))


def spark_jobs(_folder: Path, _corpus: Path) -> Rows:
    from pyspark import TaskContext
    from pyspark.sql import SparkSession

    def rows(failing_attempts: int) -> Any:
        def fail_late(batches: Iterator[Any]) -> Iterator[Any]:
            yield from batches
            if (task := TaskContext.get()) and task.partitionId() == 20:
                assert task.attemptNumber() >= failing_attempts, "injected"

        columns = (
            "concat(id % 1000, '/', id) path",
            "cast(repeat(md5(string(id)), 4) as binary) content",
        )
        frame = spark.range(MILLION, numPartitions=32).selectExpr(*columns)
        return frame.mapInArrow(fail_late, frame.schema) if failing_attempts else frame

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    hdfs = f"hdfs://127.0.0.1:{os.environ.get('HPF_HDFS_PORT', '19000')}"
    builder = SparkSession.builder.master("local[2,2]").config("spark.ui.enabled", False)
    with builder.config("spark.log.level", "OFF").getOrCreate() as spark:
        spark.dataSource.register(hpf.spark.HpfDataSource)
        for store, url in ("S3", f"s3://{bucket()}"), ("HDFS", f"{hdfs}/{bucket()}"):
            start = time.perf_counter()
            rows(failing_attempts=1).write.format("hpf").mode("append").save(url)
            written = time.perf_counter()
            read = spark.read.format("hpf").load(url).select("path", "content").toArrow()
            seconds = written - start, time.perf_counter() - written
            expected = rows(failing_attempts=0).toArrow().sort_by("path")
            assert read.sort_by("path").columns == expected.columns
            try:
                rows(failing_attempts=2).write.format("hpf").mode("overwrite").save(url)
            except Exception as error:  # noqa: BLE001
                assert "injected" in str(error)
            assert [line.generation for line in hpf.log(url)] == [1, 0]
            yield (
                f"Spark writes 1M rows from 32 tasks to {store}, and reads them back",
                "{:.0f} s and {:.0f} s".format(*seconds),
            )


SUITES = {"diff": diffs, "sync": syncs, "bundle": bundles, "spark": spark_jobs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a real folder")
    parser.add_argument("--only", choices=SUITES, nargs="+", default=[*SUITES])
    parser.add_argument("--page", type=Path, help="rewrite the table in this file")
    options = parser.parse_args()
    for variable in [it for it in os.environ if it.startswith(("AWS_", "HPF_CACHE"))]:
        del os.environ[variable]
    variables = re.findall(r"(AWS_\w+)=(\S+)", run(S3_LOCAL, "env").stdout.decode())
    os.environ.update(variables, AWS_EC2_METADATA_DISABLED="true", NO_PROXY="127.0.0.1")
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        for suite in options.only:
            for what, result in SUITES[suite](Path(folder), options.corpus):
                print(f"{what}: {result}", file=sys.stderr)
                lines.append(f"| {what} | {result} |")
    publish(options.page, "sharing", ["| what | result |", "| --- | ---: |", *lines])


if __name__ == "__main__":
    main()
