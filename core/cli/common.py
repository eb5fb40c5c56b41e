"""Options and output that commands share."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modescope.core.errors import ModescopeError
from modescope.core.progress import Progress, Report, ignore

if TYPE_CHECKING:
    from modescope.core.data.dataset import Dataset

Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A path, sample:channel or sample:plasma.")
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by `fit`.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="Where to write.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed of all random choices.")]
Splits = Annotated[
    list[str] | None,
    typer.Option("--split", metavar="RUN=SPLIT", help="Move a run to train, validation or test."),
]
Uncentred = Annotated[
    bool, typer.Option("--uncentred", help="Keep the mean in the snapshots, as the papers do.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        print(f"Warning: {message}", file=sys.stderr)


def assignments(texts: Iterable[str] | None, option: str) -> dict[str, str]:
    """Repeated NAME=VALUE options as a dict."""
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = (part.strip() for part in text.rpartition("="))
        if not (name and equals and value):
            raise ModescopeError(f"{option} {text}: write it as NAME=VALUE.")
        if pairs.setdefault(name, value) != value:
            raise ModescopeError(f"{option} gives {name} two values. Keep one.")
    return pairs


def open_data(source: str, splits: list[str] | None = None) -> "Dataset":
    """Open DATA, apply --split, and pass on what the reader had to say."""
    from modescope.core.opening import open_dataset

    dataset = open_dataset(source)
    warn(dataset.notes)
    moved: dict[str, Any] = {run: s.lower() for run, s in assignments(splits, "--split").items()}
    return dataset.with_splits(moved) if moved else dataset


@contextmanager
def progress_bar() -> Iterator[Report]:
    """A callback that draws a bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield ignore
        return
    from rich.console import Console
    from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Bar(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)

        def show(step: Progress) -> None:
            bar.update(task, completed=step.fraction, description=step.message or None)

        yield show


def print_table(header: list[str], rows: Iterable[Iterable[str]]) -> None:
    """Print aligned columns on standard output."""
    from rich.console import Console
    from rich.table import Table

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False, width=200).print(table)
