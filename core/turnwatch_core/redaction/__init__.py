"""Taking personal data out of events before they are stored or sent on."""

from turnwatch_core.placeholders import strip_ordinals
from turnwatch_core.redaction.comparing import could_be_same_text, get_stable_text
from turnwatch_core.redaction.fields import mask_labels
from turnwatch_core.redaction.ids import (
    compute_pseudonym,
    get_customer_pseudonym,
    get_public_id,
    is_pseudonym,
    pseudonymise_event,
)
from turnwatch_core.redaction.masker import Masker, build_rules, mask_dialog
from turnwatch_core.redaction.spellings import list_spellings
from turnwatch_core.redaction.text import mask_text

__all__ = [
    "Masker",
    "build_rules",
    "compute_pseudonym",
    "could_be_same_text",
    "get_customer_pseudonym",
    "get_public_id",
    "get_stable_text",
    "is_pseudonym",
    "list_spellings",
    "mask_dialog",
    "mask_labels",
    "mask_text",
    "pseudonymise_event",
    "strip_ordinals",
]
