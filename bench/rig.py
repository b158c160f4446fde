"""What every run stands on: one Postgres, a receiver, and `hookmoor bench` as the senders."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
TOOLS = ROOT / "target/tools"
HOOKMOOR = os.environ.get("HOOKMOOR_BINARY", str(ROOT / "target/release/hookmoor"))
SECRET = "whsec_for_the_benchmark"
# The baselines' own event where they are present, and otherwise ours, which is much like it.
EVENT = next(
    path
    for path in (SHARED / "baselines/event.json", ROOT / "engine/templates/payment.json")
    if path.exists()
)

Figures = dict[str, float]


class AbsentError(Exception):
    """The run needs something from ../shared."""


def shared(path: str) -> Path:
    if not (SHARED / path).exists():
        raise AbsentError(f"../shared/{path} is not beside this clone")
    return SHARED / path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def until(what: str, holds: Callable[[], object], every: float = 0.02) -> None:
    deadline = time.monotonic() + 300
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(every)


def output(*command: object, **env: str) -> str:
    words = [str(word) for word in command]
    return subprocess.check_output(words, env=os.environ | env, text=True)


@contextmanager
def running(log: Path, *command: object, **env: str) -> Iterator["subprocess.Popen[bytes]"]:
    words = [str(word) for word in command]
    with (
        log.open("ab") as file,
        subprocess.Popen(words, env=os.environ | env, stdout=file, stderr=file) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


@dataclass
class Rig:
    work: Path
    database_url: str

    def sql(self, statement: str) -> str:
        return output("psql", "-qAtX", self.database_url, "-c", statement).strip()

    def empty_tables(self) -> None:
        self.sql("TRUNCATE payment_events, hookmoor.ledger")
        self.sql("CHECKPOINT")

    def file(self, name: str, text: str) -> Path:
        (self.work / name).write_text(text)
        return self.work / name

    def send(self, urls: list[str], payloads: list[Path] | None = None, **flags: object) -> Figures:
        """Fails unless every request gets a 200 and every row arrives."""
        words = [f"--against={url}" for url in urls]
        words += [f"--payload={path}" for path in payloads or [EVENT]]
        for name, value in flags.items():
            words.append("--" + name.replace("_", "-") + ("" if value is True else f"={value}"))
        env = {"DATABASE_URL": self.database_url, "WEBHOOK_SECRET": SECRET}
        figures = json.loads(output(HOOKMOOR, "bench", "--json", *words, **env))
        return {name: value for name, value in figures.items() if value is not None}


@contextmanager
def rig() -> Iterator[Rig]:
    """An idle `dev` supplies the Postgres, with the table that every receiver fills."""
    os.environ.pop("DATABASE_URL", None)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        config = work / "hookmoor.toml"
        output(HOOKMOOR, "init", "--config", config)
        config.write_text(config.read_text().replace(":8080", ":0").replace(":8081", ":0"))
        try:
            with running(work / "log", HOOKMOOR, "dev", "--config", config):
                until("Postgres", (work / "data/addresses.json").exists)
                made = Rig(work, (work / "data/database-url").read_text().strip())
                until("the ledger", lambda: made.sql("SELECT to_regclass('hookmoor.ledger')"))
                yield made
        finally:
            shutil.rmtree((work / "data/postgres").resolve(), ignore_errors=True)
