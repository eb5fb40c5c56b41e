"""Outputs that are written whole or not at all, and replace nothing unasked."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from modescope.core.errors import ModescopeError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Path:
    """Refuse an output that would replace something unasked, or any of `inputs` at all.

    Call it before long work, so that the refusal does not come at the end.
    """
    target = Path(path).expanduser()
    for source in inputs:
        if source.resolve().is_relative_to(target.resolve()):
            raise ModescopeError(
                f"{target}: writing here would replace the input {source}. Choose another name."
            )
    taken = any(target.iterdir()) if target.is_dir() else target.exists()
    if taken and not overwrite:
        raise ModescopeError(f"{target} already exists. Choose another name, or use --overwrite.")
    return target


@contextmanager
def atomic_output(path: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path; the file or folder made there becomes `path` if the block succeeds."""
    target = check_output(path, overwrite).resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
            draft = Path(scratch, target.name)
            yield draft
            check_output(target, overwrite)
            _move_into_place(draft, target)
    except OSError as error:
        raise ModescopeError(
            f"{path} could not be written: {error.strerror or error}. "
            "Check the folder's permissions and free space."
        ) from error


def _move_into_place(draft: Path, target: Path) -> None:
    if target.exists() and target.is_dir() != draft.is_dir():
        kind = "folder" if target.is_dir() else "file"
        raise ModescopeError(f"{target} is a {kind}, unlike this output. Choose another name.")
    if draft.is_dir():
        if target.exists():
            # No system replaces a full folder in one step; the old one leaves with the scratch.
            target.rename(draft.with_name(draft.name + ".old"))
    else:
        with draft.open("rb+") as stream:
            os.fsync(stream.fileno())
    draft.replace(target)


def require_disk(path: PathLike, n_bytes: int) -> None:
    """Refuse at once an output of `n_bytes` that the disk holding `path` has no room for."""
    folder = next(parent for parent in Path(path).resolve().parents if parent.exists())
    free = shutil.disk_usage(folder).free
    if n_bytes > free:
        raise ModescopeError(
            f"{path} needs {n_bytes / 1e9:.1f} GB, but {folder} has {free / 1e9:.1f} GB free. "
            "Choose another disk, or fewer fields or times."
        )
