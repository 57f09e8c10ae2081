"""Builds the wheel as maturin does, and adds the `hpf` command to it.

The command is the binary itself, so that it starts without the wait for Python.
"""

import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import maturin
from maturin import build_editable, build_sdist, prepare_metadata_for_build_wheel

__all__ = ["build_editable", "build_sdist", "build_wheel", "prepare_metadata_for_build_wheel"]


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, object] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        name = maturin.build_wheel(temporary, config_settings, metadata_directory)
        run("cargo", "install", "--locked", "--no-track", "--path", "hpf-cli", "--root", work)

        run(sys.executable, "-m", "wheel", "unpack", work / name, "--dest", work / "unpacked")
        (contents,) = (work / "unpacked").iterdir()
        data = contents / f"{contents.name}.data"
        data.mkdir()
        (work / "bin").rename(data / "scripts")
        run(sys.executable, "-m", "wheel", "pack", contents, "--dest-dir", wheel_directory)
    return name


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)
