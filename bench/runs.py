"""Hookmoor's runs. Each gets empty tables, and returns its figures."""

import hashlib
import hmac
import http.client
import json
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .delay import delayed
from .engine import STANDARD, Project, engine, handler, project, source
from .rig import (
    EVENT,
    HOOKMOOR,
    ROOT,
    SECRET,
    TOOLS,
    Figures,
    Rig,
    is_listening,
    output,
    shared,
    until,
)

EVENTS = 200_000
# `hookmoor bench` draws these anew for each copy.
FRESH = "#" * 20

TABLE = (ROOT / "engine/src/cli/bench/table.toml").read_text()

EXECUTE = """settings.statement = '''INSERT INTO payment_events
    SELECT $2, it->>'id', (it->'amount')::bigint, it->>'currency', it->>'customer', it->'metadata',
           now(), to_timestamp((event->'created')::bigint)
    FROM (SELECT $1 OFFSET 0) AS given (event), jsonb_extract_path(event, 'data', 'object') AS it
    '''"""

# For any provider's event: a row that needs nothing of its shape, though all of it is parsed.
ANY_EVENT = """settings.table = 'payment_events'
    settings.key.event_id = '$id'
    settings.columns.currency = '$type'
    settings.columns.customer_id = { from = '/sender/login', optional = true }
    settings.columns.event_timestamp = '$received_at'"""


def load(rig: Rig, config: str = STANDARD, events: int = EVENTS, **flags: int) -> Figures:
    with engine(rig, config) as it:
        figures = rig.send([it.url()], None, events=events, **flags)
        return figures | {"memory_mb": it.memory_mb(), "disk_bytes": it.disk_bytes() / events}


def lone(rig: Rig) -> Figures:
    with engine(rig) as it:
        return rig.send([it.url()], lone=True)


def variant(rig: Rig, name: str, kind: str = "", **fields: object) -> Path:
    """The standard event, with another type or other fields in its object."""
    event = json.loads(EVENT.read_text())
    event["type"] = kind or event["type"]
    event["data"]["object"] |= fields
    return rig.file(name, json.dumps(event, indent=2))


def table(rig: Rig) -> Figures:
    return load(rig, source() + handler("builtin:table", TABLE), 2 * EVENTS)


def execute(rig: Rig) -> Figures:
    return load(rig, source() + handler("builtin:sql", EXECUTE), 80_000)


def language(rig: Rig, name: str) -> Figures:
    """The example from that language's guide."""
    folder = rig.work / name
    if not folder.exists():
        output(HOOKMOOR, "handler", "new", folder, "--lang", name)
        but = shutil.ignore_patterns("Cargo.toml", "fixtures")
        shutil.copytree(ROOT / "handlers/examples" / name, folder, dirs_exist_ok=True, ignore=but)
        output(HOOKMOOR, "handler", "build", folder, HOOKMOOR_TOOLS=str(TOOLS))
    return load(rig, source() + handler(folder / "handler.wasm"), 60_000)


def shared_inbox(rig: Rig) -> Figures:
    figures = load(rig, f"inbox.url = '{rig.database_url}'\n{STANDARD}", 100_000)
    rig.sql("SET client_min_messages = error; DROP SCHEMA hookmoor_inbox CASCADE")
    return {name: value for name, value in figures.items() if name != "disk_bytes"}


def corpus(rig: Rig, provider: str) -> Figures:
    payloads = sorted(shared(f"providers/corpus/{provider}").rglob("*.json"))
    return any_events(rig, provider, payloads, 60_000)


def batches(rig: Rig) -> Figures:
    item = json.loads(EVENT.read_text()) | {"messageId": FRESH}
    return any_events(
        rig, "segment", [rig.file("batch.json", json.dumps([item] * 1_000))], 150, 1_000
    )


def any_events(
    rig: Rig, provider: str, payloads: list[Path], requests: int, each: int = 1
) -> Figures:
    config = source(provider, provider) + handler("builtin:table", ANY_EVENT, of=provider)
    required = ("payment_intent_id", "amount_cents", "metadata")
    alter = "ALTER TABLE payment_events " + ", ".join(f"ALTER {it} %s NOT NULL" for it in required)
    rig.sql(alter.replace("%s", "DROP"))
    with engine(rig, config) as it:
        flags = {"events": requests, "rows": requests * each, "provider": provider}
        figures = rig.send([it.url(provider)], payloads, **flags) | {"memory_mb": it.memory_mb()}
    rig.empty_tables()
    rig.sql(alter.replace("%s", "SET"))
    return figures | {
        "mb_per_second": figures["rows_per_second"] * figures["body_bytes"] / each / 1e6
    }


def padded(rig: Rig, size: int) -> Path:
    """The standard event, grown to `size` with line items that do not repeat."""
    draw = random.Random(size)
    line = {"id": "", "object": "line_item", "amount": 0, "currency": "usd", "livemode": False}
    lines = [
        line | {"id": f"il_{draw.getrandbits(96):024x}", "amount": draw.randrange(100_000)}
        for _ in range(size // 198)
    ]
    return variant(rig, f"{size}.json", lines=lines)


def large(rig: Rig, size: int, events: int, connections: int) -> Figures:
    with engine(rig) as it:
        figures = rig.send([it.url()], [padded(rig, size)], events=events, connections=connections)
        speed = figures["rows_per_second"] * figures["body_bytes"] / 1e6
        return figures | {"mb_per_second": speed, "memory_mb": it.memory_mb()}


def beside_large(rig: Rig) -> Figures:
    """Small events at 2,000 a second, while one of 25 MB comes each second."""
    huge = padded(rig, 25_000_000)
    with engine(rig, source("huge") + STANDARD) as it, ThreadPoolExecutor() as pool:
        small = pool.submit(rig.send, [it.url()], events=16_000, rate=2_000)
        # No handler wants them, and the rows are the other sender's to count.
        rig.send([it.url("huge")], [huge], events=7, rate=1, connections=1, rows=0)
        return small.result()


def tls(rig: Rig, **flags: int) -> Figures:
    certificate, key = rig.work / "certificate.pem", rig.work / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    words = f"{request} {extensions}".split()
    output("sh", "-c", 'openssl "$@" 2>&1', "sh", *words, "-keyout", key, "-out", certificate)
    with engine(rig, f"tls = {{ certificate = '{certificate}', key = '{key}' }}\n{STANDARD}") as it:
        return rig.send([it.url(scheme="https")], None, root_certificate=certificate, **flags)


def far(rig: Rig, config: str = STANDARD, events: int = EVENTS) -> Figures:
    with delayed(rig.database_url, 0.001) as url, engine(rig, config, url) as it:
        return rig.send([it.url()], events=events)


def far_execute(rig: Rig, concurrency: int) -> Figures:
    config = source() + handler("builtin:sql", f"concurrency = {concurrency}\n{EXECUTE}")
    return far(rig, config, 1_500 * concurrency)


def failing(rig: Rig) -> Figures:
    """One event in a hundred breaks a constraint, and goes on being retried."""
    payloads = [EVENT] * 990 + [variant(rig, "bad.json", amount=-1)] * 10
    random.Random(1).shuffle(payloads)
    rig.sql("ALTER TABLE payment_events ADD CONSTRAINT positive CHECK (amount_cents > 0)")
    with engine(rig) as it:
        figures = rig.send([it.url()], payloads, events=EVENTS, rows=EVENTS * 99 // 100)
    rig.sql("ALTER TABLE payment_events DROP CONSTRAINT positive")
    return figures


def drain(rig: Rig) -> Figures:
    with engine(rig) as it:
        it.cli("pause", "payments")
        rig.send([it.url()], events=EVENTS, rows=0)
        started = time.monotonic()
        it.cli("resume", "payments")
        until("the backlog to drain", lambda: it.pending() == 0, every=0.1)
        took = time.monotonic() - started
        assert rig.sql("SELECT count(*) FROM payment_events") == str(EVENTS)
        return {"rows_per_second": EVENTS / took, "memory_mb": it.memory_mb()}


def crowd(rig: Rig) -> Figures:
    """50 sources with four handlers each. Each event has one of four types, and so one handler."""
    names, kinds = [f"s{number}" for number in range(50)], "abcd"
    config = "".join(map(source, names)) + "".join(
        handler("builtin:table", TABLE, name + kind, name, kind) for name in names for kind in kinds
    )
    payloads = [variant(rig, f"{kind}.json", kind) for kind in kinds]
    with engine(rig, config) as it:
        figures = rig.send([it.url(name) for name in names], payloads, events=2 * EVENTS)
        ours = "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE '% handlers'"
        return figures | {"memory_mb": it.memory_mb(), "postgres_connections": int(rig.sql(ours))}


def idle(rig: Rig) -> Figures:
    with project(rig) as made:
        with made.serve():
            pass
        with made.serve() as it:
            empty = it.memory_mb("VmRSS")
            rig.send([made.url()], events=50_000)
        start = first_ack_ms(made)
        with made.serve() as it:
            time.sleep(3)
            before = it.cpu_seconds()
            time.sleep(5)
            cpu = (it.cpu_seconds() - before) / 5 * 100
            memory = {"memory_mb": it.memory_mb("VmRSS"), "heap_mb": it.memory_mb("RssAnon")}
            return memory | {"cpu_percent": cpu, "first_ack_ms": start, "empty_mb": empty}


def first_ack_ms(made: Project) -> float:
    body, now = EVENT.read_bytes(), int(time.time())
    signature = hmac.new(SECRET.encode(), b"%d.%s" % (now, body), hashlib.sha256).hexdigest()
    started = time.monotonic()
    with made.launch():
        until("the port", lambda: is_listening(made.port), every=0.001)
        sender = http.client.HTTPConnection("127.0.0.1", made.port)
        sender.request("POST", made.url(), body, {"stripe-signature": f"t={now},v1={signature}"})
        assert sender.getresponse().status == 200
        took = time.monotonic() - started
        sender.close()
    return took * 1e3


def stored(rig: Rig) -> Figures:
    """The standard run, on top of ten million events, with their ledger rows and without."""
    with project(rig) as made:
        with made.serve() as it:
            for _ in range(10):
                rig.sql("TRUNCATE payment_events")
                print(rig.send([it.url()], events=1_000_000), flush=True)
            rig.sql("TRUNCATE payment_events")
            figures = rig.send([it.url()], events=2 * EVENTS)
            rig.empty_tables()
            figures["rows_per_second_without_ledger"] = rig.send([it.url()], events=2 * EVENTS)[
                "rows_per_second"
            ]
            figures |= {"memory_mb": it.memory_mb(), "disk_bytes": it.disk_bytes() / 10.8e6}
        return figures | {"first_ack_ms": first_ack_ms(made)}
