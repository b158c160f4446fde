from pathlib import Path

import pytest
from hookmoor.testing import Fake

from handler import handle


def test_a_payment_is_done(capsys: pytest.CaptureFixture[str]) -> None:
    fake = Fake()
    fake.run(handle, Path("fixtures/payment.json").read_text())
    assert capsys.readouterr().out == "got payment_intent.succeeded\n"
    assert fake.upserts == []
