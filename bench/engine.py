"""Hookmoor as the receiver, with default settings but for its sources and handlers."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .rig import HOOKMOOR, SECRET, Rig, free_port, output, running, until


def source(name: str = "stripe", provider: str = "stripe") -> str:
    return f"sources.{name} = {{ provider = '{provider}', secrets = ['{SECRET}'] }}\n"


def handler(
    module: object, more: str = "", name: str = "payments", of: str = "stripe", events: str = "*"
) -> str:
    table = f"[handlers.{name}]\nsource = '{of}'\nevents = ['{events}']\n"
    return f"{table}module = '{module}'\n{more}\n"


STANDARD = source() + handler("builtin:stripe")


@dataclass
class Project:
    rig: Rig
    folder: Path
    port: int

    def url(self, name: str = "stripe", scheme: str = "http") -> str:
        return f"{scheme}://127.0.0.1:{self.port}/webhooks/{name}"

    def cli(self, *words: object) -> str:
        return output(HOOKMOOR, *words, "--config", self.folder / "hookmoor.toml")

    @contextmanager
    def launch(self) -> Iterator["subprocess.Popen[bytes]"]:
        config = self.folder / "hookmoor.toml"
        with running(self.folder / "log", HOOKMOOR, "serve", "--config", config) as process:
            yield process

    @contextmanager
    def serve(self) -> Iterator["Engine"]:
        with self.launch() as process:
            until("the engine", lambda: process.poll() or self.is_live())
            if process.poll():
                raise RuntimeError((self.folder / "log").read_text())
            yield Engine(self.rig, self.folder, self.port, process.pid)

    def is_live(self) -> bool:
        if not (self.folder / "data/addresses.json").exists():
            return False
        status = json.loads(self.cli("status", "--json"))
        return status["databases"][0]["up"] and all(it["version"] for it in status["handlers"])

    def pending(self) -> int:
        return int(json.loads(self.cli("status", "--json"))["pending"])

    def disk_bytes(self) -> int:
        return sum(512 * file.stat().st_blocks for file in (self.folder / "data").glob("inbox.*"))


@dataclass
class Engine(Project):
    pid: int

    def memory_mb(self, field: str = "VmHWM") -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


@contextmanager
def project(rig: Rig, config: str = STANDARD, database_url: str = "") -> Iterator[Project]:
    with tempfile.TemporaryDirectory(dir=rig.work) as folder:
        port = free_port()
        (Path(folder) / "hookmoor.toml").write_text(
            f"listen = '127.0.0.1:{port}'\nadmin.listen = '127.0.0.1:0'\n"
            f"databases.default.url = '{database_url or rig.database_url}'\n{config}"
        )
        yield Project(rig, Path(folder), port)


@contextmanager
def engine(rig: Rig, config: str = STANDARD, database_url: str = "") -> Iterator[Engine]:
    with project(rig, config, database_url) as made, made.serve() as serving:
        yield serving
