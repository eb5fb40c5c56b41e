"""The exceptions that users meet."""


class ModescopeError(ValueError):
    """Bad input. The message names the file or value, the cause and the remedy."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""
