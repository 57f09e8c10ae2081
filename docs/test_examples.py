"""Runs the manual's examples in order, with the binary in $HPF.

A comment on the line before a block can say `not run`, `needs torch` or `needs servers`. One that
starts with `setup:`, or `setup needs servers:`, is run where it stands.
Rust blocks are in `hpf-remote/tests/manual.rs`.
"""

import contextlib
import os
import re
import signal
import subprocess
import uuid
from pathlib import Path

import pytest

DOCS = Path(__file__).parent
REPOSITORY = DOCS.parent
STEP = re.compile(
    r"^<!-- setup(?: (?P<needs>needs \w+))?: (?P<setup>.*?) -->$"
    r"|^(?:<!-- (?P<note>[^\n]*) -->\n)?```(?P<language>sh|console|python)\n(?P<text>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
# Times, file ids, owners and sizes on disk differ from run to run.
VARYING = re.compile(
    r'\d{4}-\d\d-\d\dT[\d:.]+Z|[0-9a-f]{12}-[0-9a-f]{16}|[\d.]+ (Ki)?B|(?<=_bytes":)\d+|byte \d+'
    r'|"uid":.*"group":[^,]*'
)
FILES = {"cats/1.txt": "tom\n", "cats/2.txt": "felix\n", "dogs/1.txt": "rex\n"}

STORIES = [
    pytest.param(["tutorial.md"], None, id="tutorial"),
    pytest.param(["recipes.md"], None, id="recipes"),
    pytest.param(["recipes.md"], "needs servers", id="remote recipes", marks=pytest.mark.servers),
    pytest.param(["commands.md", "history.md", "damage.md", "import.md"], None, id="commands"),
    pytest.param(["copies.md", "spark.md"], None, id="copies"),
    pytest.param(["dfs.md"], None, id="dfs"),
    pytest.param(["../README.md"], None, id="readme"),
    pytest.param(["python.md", "training.md"], None, id="python"),
    pytest.param(["python.md", "training.md"], "needs torch", id="torch", marks=pytest.mark.torch),
    pytest.param(["remote.md"], None, id="remote", marks=pytest.mark.servers),
]


@pytest.mark.parametrize(("pages", "allowed"), STORIES)
def test_the_examples_do_what_they_show(pages, allowed, tmp_path, monkeypatch):
    for name, content in FILES.items():
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_text(content)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(os.environ['HPF']).parent}:{REPOSITORY}/scripts", ":")
    use_test_server(monkeypatch)
    folder, names, blocks = uuid.uuid4().hex, {}, 0
    for page in pages:
        text = (DOCS / page).read_text().replace("s3://bucket", f"s3://hpf-test/{folder}")
        port = os.environ.get("HPF_HDFS_PORT", "19000")
        for step in STEP.finditer(text.replace("hdfs://nn", f"hdfs://127.0.0.1:{port}/{folder}")):
            if (step["note"] or step["needs"]) not in (None, allowed):
                continue
            blocks += step["setup"] is None
            if step["language"] == "python":
                exec(compile(step["text"], page, "exec"), names)  # noqa: S102
            elif step["language"] == "console":
                check_transcript(step["text"])
            else:
                with shell(step["setup"] or step["text"]) as script:
                    assert script.wait() == 0, step[0]
    assert blocks > 0


def use_test_server(monkeypatch):
    for variable in [it for it in os.environ if it.startswith("AWS_")]:
        monkeypatch.delenv(variable)
    for line in subprocess.check_output(["s3-local", "env"], text=True).splitlines():
        monkeypatch.setenv(*line.removeprefix("export ").split("=", 1))


@contextlib.contextmanager
def shell(script, **streams):
    """Starts a script, and at the end stops whatever it has left running."""
    script = f"set -eo pipefail\n{script}"
    options = {"stdin": subprocess.DEVNULL, "start_new_session": True, "text": True}
    with subprocess.Popen(["bash", "-c", script], **options, **streams) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            if process.stdout:
                process.stdout.read()


def check_transcript(transcript):
    with contextlib.ExitStack() as running:
        for exchange in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
            command, *expected = exchange.splitlines()
            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            output = running.enter_context(shell(command, **streams)).stdout
            lines = [output.readline() for _ in expected] if command[-1] == "&" else [*output]
            # In a pipeline the two streams can come in either order.
            arrange = sorted if "|" in command else list
            assert arrange(steady(lines)) == arrange(steady(expected)), command


def steady(lines):
    return [VARYING.sub("_", line).rstrip() for line in lines]
