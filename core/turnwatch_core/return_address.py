"""A `dialog_id` that is personal data, encrypted so that only a delivery can read it."""

import hmac
from functools import lru_cache

from nacl.encoding import Base64Encoder
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from turnwatch_core.errors import InputError


def encrypt_address(dialog_id: str, hash_key: bytes) -> str:
    plaintext = dialog_id.encode(errors="replace")
    return _create_box(hash_key).encrypt(plaintext, encoder=Base64Encoder).decode()


def decrypt_address(address: str, hash_key: bytes) -> str:
    try:
        return _create_box(hash_key).decrypt(address.encode(), encoder=Base64Encoder).decode()
    except CryptoError:
        raise InputError("the return address was encrypted under another `hash_key`") from None


@lru_cache(maxsize=4)
def _create_box(hash_key: bytes) -> SecretBox:
    # No id holds a control character, so no pseudonym reveals this derived key.
    return SecretBox(hmac.digest(hash_key, b"\0return address", "sha256"))
