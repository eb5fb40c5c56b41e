"""The exceptions that users meet."""


class ModescopeError(ValueError):
    """Bad input. The message names the file or value, the cause and the remedy."""


class FaultyRun(ModescopeError):
    """Bad values in the run named `run`; the other runs may be sound."""

    def __init__(self, message: str, run: str = "") -> None:
        super().__init__(message)
        self.run = run


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""
