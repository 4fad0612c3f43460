"""The key with which every process hashes personal ids. The first record of a topic decides it."""

import secrets

from msgspec import Struct

from turnwatch_core.data_dir import compute_secret_digest
from turnwatch_core.errors import InputError
from turnwatch_core.formats import Format
from turnwatch_core.settings import Settings
from turnwatch_streams.runtime.cluster.client import publish_blocking, read_partition
from turnwatch_streams.runtime.cluster.topics import Topics
from turnwatch_streams.runtime.cluster.wire import OutgoingRecord


class _Proposal(Struct):
    digest: str
    generated: str | None  # a configured key stays out of Kafka


_PROPOSAL: Format[_Proposal] = Format("the hash key", _Proposal, version=1)


def load_shared_hash_key(settings: Settings, restored_key: str | None = None) -> bytes:
    """A cluster that has no key yet takes the configured one, `restored_key`, or a new one."""
    topic = Topics(settings).keys
    configured = settings.hash_key.get_secret_value() if settings.hash_key else None
    while not (proposals := list(read_partition(settings, topic))):
        proposed = configured or restored_key or secrets.token_hex(24)
        value = _PROPOSAL.encode(
            _Proposal(compute_secret_digest(proposed), None if configured else proposed)
        )
        unique = secrets.token_hex(8).encode()  # so that compaction keeps the first
        publish_blocking(settings, [[OutgoingRecord(topic, 0, value, unique)]])
    agreed = _PROPOSAL.decode(proposals[0].value)
    key = configured or agreed.generated
    if key is None or compute_secret_digest(key) != agreed.digest:
        raise InputError(
            "TURNWATCH_HASH_KEY is not the key that this cluster began with. To change it, and "
            f"with it every hashed id, stop all processes and delete the topic {topic}"
        )
    return key.encode()
