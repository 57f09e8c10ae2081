import os
import subprocess
import sys

import pytest

import hpf
from support import REPOSITORY


@pytest.mark.spark
def test_spark_tasks_append_and_read_back(path, tmp_path):
    options = "--master local[4] --conf spark.ui.enabled=false pyspark-shell"
    variables = {"PYSPARK_PYTHON": sys.executable, "PYSPARK_SUBMIT_ARGS": options}
    output = subprocess.check_output(
        [sys.executable, REPOSITORY / "hpf-py/examples/spark_tasks.py", path],
        env=os.environ | variables | {"SPARK_LOCAL_IP": "127.0.0.1"},
        cwd=tmp_path,
        text=True,
    )
    assert output == f"100000 files add up to {sum(n**2 for n in range(100_000))}\n"
    assert hpf.Reader(path).generation == 16
