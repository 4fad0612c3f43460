"""The part of a long text that a window keeps once it is full."""

_END_LENGTH = 500


def shorten_text(text: str) -> str:
    """Its start and its end, where the point is usually made. A second call changes nothing."""
    return text if len(text) <= 2 * _END_LENGTH else text[:_END_LENGTH] + text[-_END_LENGTH:]
