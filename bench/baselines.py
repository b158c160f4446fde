"""The systems to beat, from ../shared/baselines, and Postgres with nothing in front of it."""

import shutil
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack

from .rig import (
    SECRET,
    TOOLS,
    Figures,
    Rig,
    free_port,
    is_listening,
    output,
    running,
    shared,
    until,
)


def fastapi(rig: Rig) -> Figures:
    source, tools = shared("baselines/fastapi-redis"), TOOLS / "baseline/bin"
    if not (tools / "uvicorn").exists():
        output(sys.executable, "-m", "venv", tools.parent)
        output(tools / "pip", "install", "-q", "-r", source / "requirements.txt")
    port, redis, log = free_port(), free_port(), rig.work / "log"
    env = {
        "DATABASE_URL": rig.database_url,
        "PYTHONDONTWRITEBYTECODE": "1",
        "REDIS_URL": f"redis://127.0.0.1:{redis}",
        "STRIPE_WEBHOOK_SECRET": SECRET,
    }
    with tempfile.TemporaryDirectory(dir=rig.work) as folder, ExitStack() as stack:
        settings = ["--bind", "127.0.0.1", "--appendonly", "yes", "--appendfsync", "always"]
        settings += ["--save", "", "--dir", folder, "--port", str(redis)]
        stack.enter_context(running(log, "redis-server", *settings))
        until("Redis", lambda: is_listening(redis))
        receiver = ["receiver:app", f"--app-dir={source}", f"--port={port}", "--no-access-log"]
        stack.enter_context(running(log, tools / "python", "-m", "uvicorn", *receiver, **env))
        for _ in range(2):
            stack.enter_context(running(log, tools / "python", source / "worker.py", **env))
        until("FastAPI", lambda: is_listening(port))
        return rig.send([f"http://127.0.0.1:{port}/webhooks/stripe"], events=30_000)


def node(rig: Rig) -> Figures:
    folder = TOOLS / "baseline-node"
    shutil.copytree(
        shared("baselines/node-postgres"), folder, dirs_exist_ok=True, copy_function=shutil.copyfile
    )
    folder.chmod(0o755)
    if not (folder / "node_modules").exists():
        output("npm", "install", "--silent", "--prefix", folder)
    port, log = free_port(), rig.work / "log"
    env = {"DATABASE_URL": rig.database_url, "PORT": str(port), "STRIPE_WEBHOOK_SECRET": SECRET}
    with running(log, "node", folder / "receiver.js", **env):
        until("Fastify", lambda: is_listening(port))
        with running(log, "node", folder / "worker.js", **env):
            figures = rig.send([f"http://127.0.0.1:{port}/webhooks/stripe"], events=10_000)
    rig.sql("SET client_min_messages = error; DROP SCHEMA graphile_worker CASCADE")
    rig.sql("DROP TABLE incoming_webhooks")
    return figures


UNNEST = """
    PREPARE batch (uuid[]) AS
    WITH claimed AS (
        INSERT INTO hookmoor.ledger (key, generation) SELECT unnest($1), 0 ORDER BY 1
        ON CONFLICT DO NOTHING)
    INSERT INTO payment_events
    SELECT 'evt_' || left(id::text, 24), 'pi_' || right(id::text, 24), 4900, 'usd',
           'cus_0123456789abcd', '{"order_id": "1042"}', now(), now()
    FROM unnest($1) AS id ON CONFLICT DO NOTHING;
"""


def unnest(rig: Rig) -> Figures:
    """A ledger row and a payment for each event, 256 to a transaction, on one connection."""
    batches, size = 800, 256
    ids = (",".join(str(uuid.uuid4()) for _ in range(size)) for _ in range(batches))
    script = rig.file("unnest.sql", UNNEST + "".join(f"EXECUTE batch('{{{it}}}');\n" for it in ids))
    started = time.monotonic()
    output("psql", "-qX", rig.database_url, "--file", script)
    took = time.monotonic() - started
    assert rig.sql("SELECT count(*) FROM payment_events") == str(batches * size)
    return {"rows_per_second": batches * size / took}
