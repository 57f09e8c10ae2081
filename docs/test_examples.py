"""Runs the manual's examples in order, with the binary in $HPF.

A comment on the line before a block can say `needs torch`, `needs spark` or `needs servers`, or
`own test` for one that takes several terminals. `not run` is only for building and installing.
A comment that starts with `setup:`, or `setup needs servers:`, is run where it stands.
Rust blocks are in `hpf-remote/tests/manual.rs`.
"""

import contextlib
import http.server
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import threading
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
    pytest.param(["install.md", "tutorial.md"], None, id="tutorial"),
    pytest.param(["recipes.md"], None, id="recipes"),
    pytest.param(["recipes.md"], "needs servers", id="remote recipes", marks=pytest.mark.servers),
    pytest.param(["commands.md", "history.md", "damage.md", "import.md"], None, id="commands"),
    pytest.param(["copies.md", "spark.md"], None, id="copies"),
    pytest.param(["spark.md"], "needs spark", id="spark", marks=pytest.mark.spark),
    pytest.param(["dfs.md"], None, id="dfs"),
    pytest.param(["../README.md"], None, id="readme"),
    pytest.param(["python.md", "training.md"], None, id="python"),
    pytest.param(["python.md", "training.md"], "needs torch", id="torch", marks=pytest.mark.torch),
    pytest.param(["python.md"], "needs servers", id="remote python", marks=pytest.mark.servers),
    pytest.param(["remote.md"], None, id="remote", marks=pytest.mark.servers),
]


@pytest.fixture
def steps(tmp_path, monkeypatch, web_server):
    """Enters a new folder, and gives a page's steps with our servers in place of the reader's."""
    for name, content in FILES.items():
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_text(content)
    monkeypatch.chdir(tmp_path)
    programs = [Path(os.environ["HPF"]).parent, Path(sys.executable).parent, REPOSITORY / "scripts"]
    monkeypatch.setenv("PATH", ":".join(map(str, programs)), ":")
    use_test_servers(monkeypatch)
    folder = uuid.uuid4().hex
    stand_ins = {
        "s3://hpf-test": f"s3://hpf-test/{folder}",
        "s3://bucket": f"s3://hpf-test/{folder}",
        "hdfs://nn": f"hdfs://127.0.0.1:{os.environ.get('HPF_HDFS_PORT', '19000')}/{folder}",
        "http://127.0.0.1:9000": os.environ["AWS_ENDPOINT_URL"],
        "https://example.org": web_server,
        '"KEY"': repr(os.environ["AWS_ACCESS_KEY_ID"]),
        '"SECRET"': repr(os.environ["AWS_SECRET_ACCESS_KEY"]),
        "=SECRET": f"={folder}",
        "10.0.0.": "127.0.35.",
        "/srv/": "srv/",
        "cargo run --release -- pack target/demo.hpf spec": (
            f"mkdir target && hpf pack target/demo.hpf {REPOSITORY}/spec"
        ),
        "target/release/hpf": "hpf",
        "python hpf-py/": f"python {REPOSITORY}/hpf-py/",
        "fashion-mnist target/fashion": "fashion-mnist target/fashion --first 5000",
    }

    def of_page(page):
        text = (DOCS / page).read_text()
        for printed, ours in stand_ins.items():
            text = text.replace(printed, ours)
        return STEP.finditer(text)

    return of_page


@pytest.mark.parametrize(("pages", "allowed"), STORIES)
def test_the_examples_do_what_they_show(pages, allowed, steps):
    names, blocks = {}, 0
    for page in pages:
        for step in steps(page):
            if (step["note"] or step["needs"]) not in (None, allowed):
                continue
            blocks += step["setup"] is None
            if step["language"] == "python":
                exec(compile(step["text"], page, "exec"), names)  # noqa: S102
            elif step["language"] == "console":
                check_transcript(step["text"])
            else:
                run(step["setup"] or step["text"])
    if "spark" in names:
        names["spark"].stop()
    assert blocks > 0


def test_a_cluster_on_several_machines_waits_for_a_server_and_recovers(steps):
    start, asking, recover = (it["text"] for it in steps("dfs.md") if it["note"] == "own test")
    variables, name_server, data_server = start.splitlines()

    def serve(command):
        return shell(f"{variables}\nexec {command}", stdout=subprocess.PIPE)

    def machine(number):
        return serve(data_server.replace(".2:", f".{number}:").replace("srv/", f"srv{number}/"))

    with machine(2), machine(3):
        with serve(name_server), machine(4):
            run(f"{variables}\nhpf dfs waitsafemode && hpf dfs put data /data")

        command, expected = asking.removeprefix("$ ").splitlines()
        with serve(name_server):
            has_said = f'[[ $({command}) == "{expected}" ]]'
            run(f"{variables}\nuntil {has_said}; do ((SECONDS < 120)); sleep 0.2; done")

        shutil.rmtree("srv/name")
        with serve(recover), machine(4):
            run(f"{variables}\nhpf dfs waitsafemode && hpf dfs get /data out && diff -r data out")


@pytest.mark.torch
@pytest.mark.servers
def test_the_training_tutorial_ends_with_the_same_model_if_it_is_killed(steps, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    page = "training-tutorial.md"
    pack, excerpt, *transcripts = (it["text"] for it in steps(page) if it["note"] == "own test")
    train, resume = (text.splitlines()[0].removeprefix("$ ") for text in transcripts)
    run(pack)
    with shell(train, stdout=subprocess.PIPE) as killed:
        assert killed.stdout.readline().endswith("saved step 50\n")
        os.killpg(killed.pid, signal.SIGKILL)
    resumed = subprocess.check_output(resume, shell=True, text=True).splitlines()
    assert resumed[0].startswith("resuming in epoch")

    checkpoint = Path(train.split()[-1])
    names = runpy.run_path(train.split()[1])
    names |= {"archive": train.split()[-2], "checkpoint": checkpoint}
    exec(compile(excerpt, page, "exec"), names)  # noqa: S102
    assert names["loader"].epoch == 3

    checkpoint.unlink()
    assert subprocess.check_output(train, shell=True, text=True).splitlines()[-1] == resumed[-1]
    assert float(resumed[-1].split()[-1].rstrip("%")) > 70


def use_test_servers(monkeypatch):
    for variable in [it for it in os.environ if it.startswith("AWS_")]:
        monkeypatch.delenv(variable)
    for line in subprocess.check_output(["s3-local", "env"], text=True).splitlines():
        monkeypatch.setenv(*line.removeprefix("export ").split("=", 1))
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", "--conf spark.ui.enabled=false pyspark-shell")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")


class Ranges(http.server.BaseHTTPRequestHandler):
    """Serves ranges of the files in the current folder."""

    def do_GET(self):
        whole = Path(self.path[1:]).read_bytes()
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        piece = whole[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(piece) - 1}/{len(whole)}")
        self.send_header("Content-Length", len(piece))
        self.end_headers()
        self.wfile.write(piece)


@pytest.fixture(scope="module")
def web_server():
    with http.server.HTTPServer(("127.0.0.1", 0), Ranges) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def run(script):
    with shell(script) as process:
        assert process.wait() == 0, script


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
