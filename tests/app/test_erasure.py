import asyncio

import pytest

from turnwatch.services import erasure
from turnwatch.services.erasure import Subject
from turnwatch.services.gateway import Gateway
from turnwatch_core.errors import UnavailableError
from turnwatch_core.settings import Settings


class StalledRuntime:
    async def wait_until_stored(self):
        await asyncio.Event().wait()

    def get_problems(self):
        return ["the sink is down"]


@pytest.mark.parametrize("subject", [Subject(customer_id="id"), Subject(dialog_id="id")])
def test_an_erasure_that_times_out_is_unavailable_and_names_the_cause(monkeypatch, subject):
    monkeypatch.setattr(erasure, "_ERASURE_TIMEOUT_SECONDS", 0.01)
    gateway = Gateway(Settings(), StalledRuntime(), None, "token", b"key", sections=None)
    with pytest.raises(UnavailableError, match=r"not finished.*the sink is down"):
        asyncio.run(erasure.erase_subject(gateway, subject, "admin"))
