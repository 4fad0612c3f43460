"""Keyed hashes for ids that are personal data. Ids are keys, so they cannot simply be masked."""

import hmac
import re
from functools import lru_cache

from turnwatch_core.events import Event, Turn
from turnwatch_core.redaction.accounts import find_emails, find_ibans
from turnwatch_core.redaction.numerals import has_long_number, is_card, is_phone
from turnwatch_core.redaction.spellings import normalise_id

_PSEUDONYM = re.compile(r"anon-[0-9a-f]{32}")
_INTERNATIONAL = re.compile(r"(?:\+|%2[Bb])[1-9](?:[ ().-]{0,2}\d){7}")
_BARE_NUMBER = re.compile(r"(?:(?:tel|sms|phone|whatsapp)[:_-])?([\d(][\d ().-]{8,18})")
_CARD_SHAPE = re.compile(r"(?<![A-Za-z0-9])(?:\d{15,16}|\d{4}(?:[ -]\d{4}){3})(?![A-Za-z0-9])")
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


def pseudonymise_event(event: Event, key: bytes) -> None:
    """Hash, in place, `customer_id` always and any other id that is personal data."""
    event.dialog_id = get_public_id(event.dialog_id, key)
    event.agent_id = event.agent_id and get_public_id(event.agent_id, key)
    if isinstance(event, Turn):
        event.customer_id = event.customer_id and get_customer_pseudonym(event.customer_id, key)
        event.turn_id = get_public_id(event.turn_id, key)
        event.bot_id = event.bot_id and get_public_id(event.bot_id, key)
        event.bot_version = event.bot_version and get_public_id(event.bot_version, key)
        event.queue = event.queue and get_public_id(event.queue, key)


def get_public_id(id: str, key: bytes) -> str:
    """The id as it is stored and shown: the sender's own, unless that is personal data."""
    could_be_personal = "@" in id or "%40" in id or has_long_number(id)
    return compute_pseudonym(id, key) if could_be_personal and _is_personal(id) else id


def get_customer_pseudonym(customer_id: str, key: bytes) -> str:
    """The same for every spelling of one phone number or e-mail address."""
    return compute_pseudonym(normalise_id(customer_id), key)


def compute_pseudonym(id: str, key: bytes) -> str:
    """The keyed hash of `id`. A pseudonym stands for itself, so either form finds a customer."""
    if is_pseudonym(id):
        return id
    return "anon-" + hmac.digest(key, id.encode(errors="replace"), "sha256")[:16].hex()


def is_pseudonym(id: str) -> bool:
    return bool(_PSEUDONYM.fullmatch(id))


@lru_cache(maxsize=16_384)  # each of a dialog's turns asks about the same id
def _is_personal(id: str) -> bool:
    id = _UUID.sub("", id)
    is_contact = bool(_INTERNATIONAL.search(id)) or _is_bare_phone(id) or any(find_emails(id))
    return is_contact or has_payment_data(id)


def has_payment_data(id: str) -> bool:
    """Whether `id` holds a card number or an IBAN."""
    id = _UUID.sub("", id)
    cards = (re.sub(r"\D", "", card) for card in _CARD_SHAPE.findall(id))
    return any(map(is_card, cards)) or any(find_ibans(id))


def _is_bare_phone(id: str) -> bool:
    """Counters and timestamps are digits too, so only a number that could be dialled counts."""
    match = _BARE_NUMBER.fullmatch(id)
    if not match:
        return False
    digits = re.sub(r"\D", "", match[1])
    if digits.startswith("0"):
        return len(digits) >= 10 and any(
            is_phone(digits, region) for region in ("GB", "DE", "FR", "AU")
        )
    return is_phone(digits, "US") or (len(digits) >= 11 and is_phone(f"+{digits}"))
