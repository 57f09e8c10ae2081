import os
import runpy
import sys
from datetime import UTC, datetime

import pytest

import hpf
from support import REPOSITORY, damage, hpf_command, sample, write

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("spark"))
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        # Each task gets two attempts.
        builder = SparkSession.builder.master("local[2,2]").config("spark.ui.enabled", False)
        with builder.config("spark.sql.python.filterPushdown.enabled", True).getOrCreate() as it:
            it.dataSource.register(hpf.spark.HpfDataSource)
            yield it


def rows(spark, failing_attempts=0):
    """The third of three tasks fails so many times, after some of its rows."""

    def make(batches):
        from pyspark import TaskContext

        yield from batches
        if TaskContext.get().partitionId() == 2:
            assert TaskContext.get().attemptNumber() >= failing_attempts, "injected"

    numbers = spark.range(90, numPartitions=3)
    frame = numbers.selectExpr("concat('n/', id) path", "cast(repeat(id, 200) as binary) content")
    return frame.mapInArrow(make, frame.schema)


def stored_files(path):
    return sorted(path.glob("*/*"))


def test_a_job_is_one_commit_or_none_whatever_its_tasks_do(spark, path):
    write(path, {"other": b"stays", "out/old": b"goes"})
    before = stored_files(path)
    with pytest.raises(Exception, match="injected"):
        rows(spark, failing_attempts=2).write.format("hpf").mode("overwrite").save(str(path))
    assert stored_files(path) == before

    saving = rows(spark, failing_attempts=1).write.format("hpf").mode("overwrite")
    saving.save(str(path), prefix="out", message="job 7")
    expected = {f"out/n/{n}": str(n).encode() * 200 for n in range(90)} | {"other": b"stays"}
    assert dict(hpf.Reader(path).items()) == expected
    assert [line.message for line in hpf.log(path)] == ["job 7", "", ""]
    assert hpf.compact(path).uncommitted_bytes == 0


def test_rows_that_would_be_lost_fail_the_job(spark, path):
    with pytest.raises(Exception, match="cannot store"):
        spark.range(1).write.format("hpf").mode("append").save(str(path))
    twice = spark.range(2, numPartitions=2).selectExpr("'same' path", "'text' content")
    with pytest.raises(Exception, match="same was put more than once"):
        twice.write.format("hpf").mode("append").save(str(path))
    assert stored_files(path) == []


def test_a_copy_through_a_data_frame_is_exact_and_no_filter_outlasts_its_query(spark, path):
    files = write(path, sample(300) | {"latin-\udce9": b"name", "large": os.urandom(17 << 20)})
    frame = spark.read.format("hpf").load(str(path), partition_size="40KiB")
    assert frame.where("path like 'd1/%'").count() == 43
    assert frame.rdd.getNumPartitions() > 3

    copy = path.with_name("copy.hpf")
    frame.write.format("hpf").mode("append").save(str(copy))
    assert dict(hpf.Reader(copy).items()) == files
    assert hpf.Reader(copy).metadata("large") == hpf.Reader(path).metadata("large")


def test_content_is_read_only_for_the_rows_and_queries_that_need_it(spark, path):
    secret = os.urandom(100)
    write(path, {"bad/1": secret, "good/1": b"one", "good/2": b"two"})
    damage(path, secret)
    frame = hpf.spark.read(spark, path)
    time = datetime.fromtimestamp(hpf.Reader(path).metadata("good/1").mtime, UTC)
    write(path, {"good/later": b""})

    first, second = frame.where("path like 'good/1%'"), frame.where("path like 'good/2%'")
    found = first.union(second).collect()
    assert [(row.path, row.content) for row in found] == [("good/1", b"one"), ("good/2", b"two")]
    assert found[0].modificationTime.astimezone() == time
    assert [row.length for row in frame.select("length").collect()] == [100, 3, 3]
    with pytest.raises(Exception, match="damaged record"):
        frame.collect()
    names = spark.read.format("hpf").schema("path string").load(str(path), at=1, prefix="bad")
    assert [row.path for row in names.collect()] == ["bad/1"]


@pytest.mark.servers
def test_keys_in_the_options_reach_every_task(spark, bucket):
    url, options = bucket
    flat = {"key": options["key"], "secret": options["secret"], **options["client_kwargs"]}
    rows(spark).write.format("hpf").mode("append").save(url, **flat)
    contents = hpf.spark.read(spark, url, storage_options=options).select("content").collect()
    assert {row.content for row in contents} == {str(n).encode() * 200 for n in range(90)}


def test_the_example_stages_in_tasks_and_reads_back(spark, path, capsys):
    """It comes last, since it ends the session."""
    example = runpy.run_path(str(REPOSITORY / "hpf-py/examples/spark_tasks.py"))
    example["main"](str(path))
    total = sum(n**2 for n in range(100_000))
    assert capsys.readouterr().out == f"100000 files add up to {total}\n"
    assert hpf_command("diff", path, "0", "--stat").startswith(b"100,000 added")
    assert hpf.Reader(path).generation == 1
