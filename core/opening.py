"""From what a user names to a `Dataset`."""

from importlib.resources import files
from pathlib import Path

from modescope.core.data.dataset import Dataset
from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike
from modescope.core.formats import native

SAMPLES = ("channel", "plasma")


def open_dataset(source: PathLike) -> Dataset:
    """Open a format 1 folder or run file, `sample:channel` or `sample:plasma`, lazily."""
    if str(source).lower().startswith("sample:"):
        name = str(source).lower().removeprefix("sample:")
        if name not in SAMPLES:
            choices = " or ".join(f"sample:{sample}" for sample in SAMPLES)
            raise ModescopeError(f"There is no {source}. Choose {choices}.")
        folder = Path(str(files("modescope.sample_data") / name))
        return native.read_dataset(folder, f"sample:{name}")
    path = Path(source).expanduser()
    if not path.exists():
        raise ModescopeError(f"{path}: there is no such file or folder. Check the path.")
    return native.read_dataset(path)
