"""Sections of the settings that change while Turnwatch runs, and their encoding in the logs.

A value travels as JSON in which each `SecretStr` is `{"$secret": ciphertext}`. The encryption is
deterministic, so the coordinator can compare two values without the key.
"""

import hmac
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar, cast

import msgspec
from msgspec import UNSET, Struct
from nacl.encoding import Base64Encoder
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox
from pydantic import SecretStr, TypeAdapter, ValidationError

from turnwatch_core.errors import InputError
from turnwatch_core.notifications.targets import SECTION_NAME, Target, Targets
from turnwatch_core.redaction import get_public_id
from turnwatch_core.settings import Policies, Settings, describe_errors

SECRET_MASK = "********"
MAX_VALUE_BYTES = 256 * 2**10
_SECRET_KEY = "$secret"
_T = TypeVar("_T")

Owner = Literal["gateway", "worker"]


@dataclass(frozen=True)
class SectionType(Generic[_T]):
    name: str
    value_type: type[_T]  # a pydantic type that is dumped as a dictionary
    read_file: Callable[[Settings], _T]
    owner: Owner  # in a cluster, the kind of process whose settings file counts
    merges_entries: bool = False  # a changed file replaces only the top-level keys that changed
    is_restorable: bool = True  # whether an earlier version can be put back
    normalise: Callable[[_T, bytes], _T] = lambda value, _: value  # takes the hash key

    def validate(self, fields: object) -> _T:
        try:
            return self._adapter.validate_python(fields)
        except ValidationError as error:
            raise InputError(f"{self.name}: {describe_errors(error)}") from None

    def encode(self, value: _T, hash_key: bytes) -> str:
        def encode_object(item: object) -> object:
            return _encrypt_secret(item, hash_key) if isinstance(item, SecretStr) else str(item)

        fields = self._adapter.dump_python(self.normalise(value, hash_key), exclude_unset=True)
        encoded = msgspec.json.encode(fields, enc_hook=encode_object, order="sorted")
        if len(encoded) > MAX_VALUE_BYTES:
            raise InputError(f"{self.name} is larger than {MAX_VALUE_BYTES // 2**10} KiB as JSON")
        self.decode(encoded.decode(), hash_key)  # JSON has no infinity, and a fold must not fail
        return encoded.decode()

    def decode(self, encoded: str, hash_key: bytes = b"") -> _T:
        """A section without secrets needs no `hash_key`."""
        return self.validate(_load_json(encoded, lambda text: _decrypt_secret(text, hash_key)))

    @cached_property
    def _adapter(self) -> TypeAdapter[_T]:
        return TypeAdapter(self.value_type)


def _normalise_policy(policy: Policies, hash_key: bytes) -> Policies:
    """Events name a queue that is a phone number by its hash, so the policy must too.

    Top-level defaults are left out, so that spelling one out is no change.
    """
    renamed = policy.rename_overrides(lambda name: get_public_id(name, hash_key))
    changed = renamed.model_dump(exclude_defaults=True)
    return Policies(**{name: getattr(renamed, name) for name in changed})


POLICY = SectionType(
    "policy", Policies, lambda settings: settings.policy, "worker", normalise=_normalise_policy
)


def _normalise_targets(targets: dict[str, Target], hash_key: bytes) -> dict[str, Target]:
    """Bots are named as in events. Every key is set, so that a change shows its old value."""
    return {
        name: Target(
            **target.model_dump() | {"bots": [get_public_id(bot, hash_key) for bot in target.bots]}
        )
        for name, target in targets.items()
    }


NOTIFICATIONS: SectionType[dict[str, Target]] = SectionType(
    SECTION_NAME,
    cast(Any, Targets),
    lambda settings: settings.notifications,
    "worker",
    merges_entries=True,
    normalise=_normalise_targets,
)


class Change(Struct):
    """One key that differs between two versions. A side on which it is not set is left out."""

    path: list[str]
    before: Any = UNSET
    after: Any = UNSET


def mask_secrets(encoded: str) -> Any:
    """The value as people may see it."""
    return _load_json(encoded, lambda _: SECRET_MASK)


def list_changes(before: str, after: str) -> list[Change]:
    """The differences between two encoded values, with secrets masked."""
    return list(_compare_values([], json.loads(before), json.loads(after)))


def _compare_values(path: list[str], before: Any, after: Any) -> Iterator[Change]:
    if before == after:
        return
    if _is_table(before) and _is_table(after):
        for key in sorted(before.keys() | after.keys()):
            yield from _compare_values([*path, key], before.get(key, UNSET), after.get(key, UNSET))
    else:
        sides = (one if one is UNSET else mask_secrets(json.dumps(one)) for one in (before, after))
        yield Change(path, *sides)


def _is_table(value: object) -> bool:
    return isinstance(value, dict) and not _is_secret(value)


def _is_secret(table: dict[str, Any]) -> bool:
    return len(table) == 1 and isinstance(table.get(_SECRET_KEY), str)


def _load_json(encoded: str, convert_secret: Callable[[str], str]) -> Any:
    return json.loads(
        encoded,
        object_hook=lambda item: convert_secret(item[_SECRET_KEY]) if _is_secret(item) else item,
    )


def _encrypt_secret(secret: SecretStr, hash_key: bytes) -> dict[str, str]:
    plaintext = secret.get_secret_value().encode()
    nonce = hmac.digest(_derive_key(hash_key, b"nonce"), plaintext, "sha256")
    box = SecretBox(_derive_key(hash_key, b"secret"))
    return {_SECRET_KEY: box.encrypt(plaintext, nonce[: box.NONCE_SIZE], Base64Encoder).decode()}


def _decrypt_secret(ciphertext: str, hash_key: bytes) -> str:
    box = SecretBox(_derive_key(hash_key, b"secret"))
    try:
        return box.decrypt(ciphertext.encode(), encoder=Base64Encoder).decode()
    except CryptoError:
        raise InputError(
            "a secret in the settings was encrypted under another `hash_key`"
        ) from None


def _derive_key(hash_key: bytes, purpose: bytes) -> bytes:
    # No id holds a control character, so no pseudonym reveals a derived key.
    return hmac.digest(hash_key, b"\0settings " + purpose, "sha256")
