"""Reading a solver's output: Modescope against PyVista (OpenFOAM) and boutdata (BOUT++).

    python benchmarks/importing.py RUN...

Each side opens the run and reads every frame of the same fields; the best of three is shown, with
imports done and the files in the page cache. PyVista is told to skip point data, patches and other
fields, which is its quickest setting. `convert` is the whole command, in a process of its own.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measuring import CLI, measure

from modescope.core import open_dataset
from modescope.core.importing.discover import discover


def ours(path: Path) -> None:
    (run,) = open_dataset(path).runs
    for name in run.fields:
        run.read(name)


def with_pyvista(path: Path, fields: list[str]) -> None:
    import pyvista

    reader = pyvista.POpenFOAMReader(path / "system" / "controlDict")
    reader.case_type = "decomposed" if (path / "processor0").exists() else "reconstructed"
    reader.cell_to_point_creation = False
    reader.disable_all_patch_arrays()
    reader.enable_patch_array("internalMesh")
    for value in reader.time_values:
        reader.set_active_time_value(value)
        for name in set(reader.cell_array_names) - set(fields):
            reader.disable_cell_array(name)
        reader.read()


def with_boutdata(path: Path, fields: list[str]) -> None:
    from boutdata import collect
    from boutdata.collect import create_cache

    cache = create_cache(str(path), "BOUT.dmp")
    for name in fields:
        collect(name, path=str(path), info=False, datafile_cache=cache)


def best(work: Callable[[], None]) -> float:
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main() -> None:
    print("| Run | Cells x frames | Modescope | Peer | Ratio | convert |\n" + "|---" * 6 + "|")
    for path in map(Path, sys.argv[1:]):
        dataset = open_dataset(path)
        size = f"{dataset.mesh.n_cells * dataset.planes:,} x {len(dataset.runs[0].times)}"
        fields = [info.source_name for info in dataset.fields.values()]
        del dataset  # or its mesh would be reused
        peer = {"openfoam": with_pyvista, "bout": with_boutdata}[discover([path])[0].kind]
        own, other = best(partial(ours, path)), best(partial(peer, path, fields))
        with tempfile.TemporaryDirectory() as folder:
            whole = measure(CLI, "convert", path, "-o", Path(folder, "out"))
        print(
            f"| {path.name} | {size} | {own:.2f} s | {other:.2f} s | {other / own:.1f} | "
            f"{whole.seconds:.1f} s, {1000 * whole.gigabytes:.0f} MB |"
        )


if __name__ == "__main__":
    main()
