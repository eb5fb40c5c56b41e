"""Refusing a job before it starts, rather than running out of memory in the middle."""

from modescope.core.errors import ModescopeError


def require_memory(n_bytes: int, job: str) -> None:
    """`job` begins the sentence that gives the sizes."""
    import psutil

    free = psutil.virtual_memory().available
    if n_bytes > free:
        raise ModescopeError(
            f"{job} needs {n_bytes / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are free. "
            "Use a lower rank, or a larger machine."
        )
