from pathlib import Path

from hookmoor.testing import Fake

from handler import record_payment


def test_a_payment_becomes_a_row() -> None:
    fake = Fake()
    fake.run(record_payment, Path("fixtures/payment.json").read_text())
    [(table, row)] = fake.upserts
    assert (table, row["amount_cents"]) == ("payment_events", 4900)
