import logging
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import hpf
from support import in_child, sample, write


def read_all(location):
    with hpf.Reader(location) as reader:
        return {name: reader[name] for name in reader}


def test_what_is_written_reads_back_also_in_a_child(cloud):
    files = write(cloud, sample(200) | {"large": os.urandom(9 << 20)})
    assert read_all(cloud) == in_child("fork", read_all, cloud) == files


def test_racing_writers_lose_nothing(cloud):
    files = {f"{number:02}": b"%d" % number for number in range(8)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: write(cloud, {name: files[name]}), files))
    assert read_all(cloud) == files


@pytest.mark.skipif("HPF_TEST_CORPUS" not in os.environ, reason="needs a folder to pack")
def test_a_corpus_packs_and_extracts_equal(cloud, tmp_path):
    corpus = Path(os.environ["HPF_TEST_CORPUS"])
    hpf.pack(cloud, corpus, keep_links=True)
    hpf.extract(cloud, tmp_path / "out")
    subprocess.run(["diff", "-r", "--no-dereference", corpus, tmp_path / "out"], check=True)


def test_storage_options_have_the_names_of_each_cloud(cloud, monkeypatch):
    files = write(cloud, {"file": b"x"})
    names = {
        "gs": {"endpoint_url": "GOOGLE_BASE_URL", "bearer_token": "GOOGLE_BEARER_TOKEN"},
        "az": {
            "endpoint": "AZURE_STORAGE_ENDPOINT",
            "account_name": "AZURE_STORAGE_ACCOUNT",
            "account_key": "AZURE_STORAGE_KEY",
        },
    }[cloud[:2]]
    options = {option: os.environ[variable] for option, variable in names.items()}
    for variable in names.values():
        monkeypatch.delenv(variable)
    assert hpf.Reader(cloud, storage_options=options)["file"] == files["file"]


class Busy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(503)
        self.end_headers()


class Interrupter(logging.Handler):
    def emit(self, record):
        self.message = record.getMessage()
        os.kill(os.getpid(), signal.SIGINT)


@pytest.mark.parametrize("call", [hpf.Reader, hpf.verify])
def test_a_busy_server_is_logged_and_ctrl_c_ends_the_wait(call, monkeypatch):
    server, handler = ThreadingHTTPServer(("127.0.0.1", 0), Busy), Interrupter()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setattr(logging.getLogger("hpf"), "handlers", [handler])
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    options = {"key": "a", "secret": "b", "endpoint": f"http://127.0.0.1:{server.server_port}"}
    # A shell starts a background job with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        call("s3://bucket/a.hpf", storage_options=options)
    server.shutdown()
    assert "slowing down" in handler.message
