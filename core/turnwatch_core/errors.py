"""The failures that callers are expected to handle."""


class InputError(ValueError):
    """Bad input or usage. The message names the cause; it becomes a 4xx or exit status 2."""


class UnavailableError(RuntimeError):
    """Something Turnwatch needs is down or full. Trying again later is safe."""


class OverloadedError(UnavailableError):
    """Events arrive faster than they are processed."""


class UndeliverableError(UnavailableError):
    """A platform cannot carry out this handoff, and a retry would not change that."""


class ForbiddenBotError(InputError):
    """An event names a bot that its sender is not allowed."""
