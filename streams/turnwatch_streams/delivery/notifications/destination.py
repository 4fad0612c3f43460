"""Every notification target, as one `Destination` of the delivery worker."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import httpx

from turnwatch_core.errors import InputError, UnavailableError, UndeliverableError
from turnwatch_core.notifications.messages import Attachment, Content, Notification
from turnwatch_core.notifications.schedule import DigestPeriod
from turnwatch_core.notifications.targets import Target
from turnwatch_core.sections import NOTIFICATIONS
from turnwatch_streams.coordinator.state import Deliverable

_MAX_CACHED_DIGESTS = 50

DigestRenderer = Callable[[Target, DigestPeriod], tuple[Content, Attachment]]


class NotificationDestination:
    name = "notification"

    def __init__(self, hash_key: bytes, render_digest: DigestRenderer) -> None:
        self._hash_key = hash_key
        self._render_digest = render_digest
        # Recipients and retries share one report, which can take long to build.
        self._get_digest = lru_cache(_MAX_CACHED_DIGESTS)(self._build_digest)
        self._digest_executor = ThreadPoolExecutor(1)
        # Apprise blocks. With a thread for each target, a slow one delays only its own messages.
        self._executors: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1))

    def accepts(self, record: Deliverable) -> bool:
        return isinstance(record, Notification)

    async def send(self, http: httpx.AsyncClient, delivery_id: str, record: Deliverable) -> None:
        assert isinstance(record, Notification)
        run_in_executor = asyncio.get_running_loop().run_in_executor
        content, attachment = record.content, None
        try:
            if isinstance(content, DigestPeriod):
                content, attachment = await run_in_executor(
                    self._digest_executor, self._get_digest, record.encoded_target, content
                )
            executor = self._executors[record.target_name]
            await run_in_executor(executor, self._send_message, record, content, attachment)
        except (InputError, UnavailableError) as error:
            # Whoever pressed the test button is waiting for the first answer.
            error_type = UndeliverableError if record.kind == "test" else UnavailableError
            raise error_type(str(error)) from None

    def _build_digest(
        self, encoded_target: str, period: DigestPeriod
    ) -> tuple[Content, Attachment]:
        return self._render_digest(self._decode_target(encoded_target), period)

    def _send_message(
        self, notification: Notification, content: Content, attachment: Attachment | None
    ) -> None:
        # Importing Apprise takes half a second, which a process without targets is spared.
        from turnwatch_streams.delivery.notifications.channels import send_message

        target = self._decode_target(notification.encoded_target)
        send_message(target, notification, content, attachment)

    def _decode_target(self, encoded_target: str) -> Target:
        [target] = NOTIFICATIONS.decode(encoded_target, self._hash_key).values()
        return target
