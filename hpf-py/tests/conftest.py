import os
import subprocess
import uuid

import pytest

from support import REPOSITORY, hpf_command


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test.hpf"


@pytest.fixture(scope="session")
def dfs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dfs")
    servers = []

    def start(*words):
        command = [os.environ["HPF"], "dfs", *words, "--end-with-stdin", "--listen", "127.0.0.1:0"]
        command += ["--dir", folder / str(len(servers))]
        servers.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        return servers[-1].stdout.readline().decode().split()[-1]

    address = start("name-server", "--replication", "1")
    start("data-server", "--server", address)
    hpf_command("dfs", "waitsafemode", "--server", address, "--timeout", "2m")
    yield address
    for server in servers:
        server.kill()
        server.communicate()


def on_servers(*stores):
    return [pytest.param(store, marks=pytest.mark.servers) for store in stores]


@pytest.fixture(params=["local", "dfs", *on_servers("s3", "hdfs")])
def location(request, path, monkeypatch):
    """Where no archive is yet, on each kind of store."""
    return new_location(request, path, monkeypatch)


@pytest.fixture(params=on_servers("gcs", "azure"))
def cloud(request, path, monkeypatch):
    """The same in the other clouds, which share their code with S3."""
    return new_location(request, path, monkeypatch)


def new_location(request, path, monkeypatch):
    name = f"tests/{uuid.uuid4().hex}/y=1/a+b %3A c"
    match request.param:
        case "local":
            return str(path)
        case "dfs":
            return f"dfs://{request.getfixturevalue('dfs')}/{name}"
        case "hdfs":
            return f"hdfs://127.0.0.1:{os.environ.get('HPF_HDFS_PORT', '19000')}/{name}"
    for variable in [it for it in os.environ if it.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
        monkeypatch.delenv(variable)
    exports = subprocess.check_output([REPOSITORY / f"scripts/{request.param}-local", "env"])
    for line in exports.decode().splitlines():
        monkeypatch.setenv(*line.removeprefix("export ").split("=", 1))
    scheme = {"s3": "s3", "gcs": "gs", "azure": "az"}[request.param]
    return f"{scheme}://hpf-test/{name}"


@pytest.fixture
def bucket(monkeypatch):
    """A new place on the S3 server, and the only way to it: its `storage_options`."""
    for variable in [variable for variable in os.environ if variable.startswith("AWS_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    endpoint = f"http://127.0.0.1:{os.environ.get('HPF_S3_PORT', '19100')}"
    keys = {"key": "hpf-test-key", "secret": "hpf-test-secret"}
    url = f"s3://hpf-test/tests/{uuid.uuid4().hex}.hpf"
    return url, keys | {"client_kwargs": {"endpoint_url": endpoint}}
