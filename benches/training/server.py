"""The S3 server of `scripts/s3-local`, behind a proxy that adds latency and counts bytes."""

import contextlib
import fcntl
import multiprocessing
import os
import socket
import threading
import time
from pathlib import Path
from typing import Any

import psutil

LATENCY = 0.020
BUCKET = "hpf-test"
PORT = int(os.environ.get("HPF_S3_PORT", "19100"))
KEY, SECRET = "hpf-test-key", "hpf-test-secret"
_CACHE = Path(os.environ.get("HPF_TEST_CACHE", Path.home() / ".cache/hpf-test"))
_RUN = _CACHE / f"s3-minio/run-{PORT}"


def point_clients_at(port: int) -> None:
    """Gives every client this endpoint and the keys, and no reason to call anywhere else."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "HPF_CACHE"))]:
        del os.environ[name]
    endpoint = f"http://127.0.0.1:{port}"
    os.environ.update(
        AWS_ENDPOINT_URL=endpoint,
        AWS_ENDPOINT=endpoint,
        S3_ENDPOINT_URL=endpoint,
        AWS_ACCESS_KEY_ID=KEY,
        AWS_SECRET_ACCESS_KEY=SECRET,
        AWS_REGION="us-east-1",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ALLOW_HTTP="true",
        AWS_EC2_METADATA_DISABLED="true",
        LITDATA_DISABLE_VERSION_CHECK="1",
        HF_HUB_DISABLE_TELEMETRY="1",
    )


def folder_of(url: str) -> Path:
    """Where the server keeps the objects under `url`."""
    return _RUN / "data" / url.removeprefix("s3://")


def cpu_seconds() -> float:
    """The CPU time that the server has used."""
    times = psutil.Process(int((_RUN / "pid").read_text())).cpu_times()
    return float(times.user + times.system)


class Proxy:
    """Holds each request back, and splices replies through so as to take little of the CPU."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("fork")
        self.bytes: Any = context.Value("q")
        self.data_requests: Any = context.Value("q")
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
            self.port = listener.getsockname()[1]
            context.Process(target=self._serve, args=(listener,), daemon=True).start()

    def _serve(self, listener: socket.socket) -> None:
        while True:
            client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", PORT))
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for relay in (self._requests, self._replies):
                threading.Thread(target=relay, args=(client, server), daemon=True).start()

    def _requests(self, client: socket.socket, server: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while request := client.recv(1 << 16):
                with self.data_requests.get_lock():
                    self.data_requests.value += b"/data/" in request.partition(b"\r\n")[0]
                time.sleep(LATENCY)
                server.sendall(request)
        with contextlib.suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)

    def _replies(self, client: socket.socket, server: socket.socket) -> None:
        out, into = os.pipe()
        fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, 1 << 20)
        with contextlib.suppress(OSError):
            while size := os.splice(server.fileno(), into, 1 << 20):
                with self.bytes.get_lock():
                    self.bytes.value += size
                while size:
                    size -= os.splice(out, client.fileno(), size)
            client.shutdown(socket.SHUT_RDWR)
        os.close(out)
        os.close(into)
