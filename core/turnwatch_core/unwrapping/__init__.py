"""Removing markup, quoted e-mail and signatures from a turn's text."""

from turnwatch_core.unwrapping.text import unwrap_text, unwrap_turn

__all__ = ["unwrap_text", "unwrap_turn"]
