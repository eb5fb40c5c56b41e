"""Modescope beside its peers, on the same input and threads.

    python benchmarks/against_peers.py [--channel FOLDER --triplets FILE.csv]

The peers are installed in environments of their own. Each POD is the best of three, in a fresh
process. With the channel's data, SHRED is run beside PySHRED too.
"""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from measuring import WORK, measure
from synthetic import Snapshots

from modescope.core.arrays import Array

HERE = Path(__file__).parent
POD_PEERS = ("scikit-learn", "pyMOR", "MODULO")


def environment(folder: Path, *packages: str) -> Path:
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    return python


def exact_squares(rows: Array) -> Array:
    """Squared singular values, from the centred Gram matrix in double precision."""
    gram = np.zeros((len(rows), len(rows)))
    for part in np.array_split(rows, 20, axis=1):
        part = part - part.mean(axis=0, dtype=float)
        gram += part @ part.T
    return np.linalg.eigvalsh(gram)[::-1]


def compare_pod(python: Path, ranks: list[int], decay: float, peers: list[str]) -> None:
    source, exact_file = WORK / f"snapshots_{decay}.npy", WORK / f"exact_{decay}.npy"
    if not exact_file.exists():
        np.save(source, Snapshots(76_800, decay).draw(2080, 1))
        np.save(exact_file, exact_squares(np.load(source)))
    rows, squares = np.load(source), np.load(exact_file)
    rows -= rows.mean(axis=0, dtype=float).astype(np.float32)
    for rank in ranks:
        print(f"\nPOD of 76,800 x 2,080 in single precision, spectrum k^-{decay}, rank {rank}")
        print(f"{'':14}{'time':>8}{'ratio':>7}{'memory':>9}{'worst value':>13}{'projection':>12}")
        ours = None
        for name in ("Modescope", *peers):
            interpreter = sys.executable if name == "Modescope" else python
            run = measure(
                interpreter, HERE / "peers/pod_fit.py", name, source, rank, WORK / "r.npz"
            )
            with np.load(WORK / "r.npz") as result:
                seconds, values, modes = result["seconds"], result["values"], result["modes"]
            ours = ours or seconds
            worst = np.abs(values / np.sqrt(squares[: len(values)]) - 1).max()
            missed = np.sum(np.square(rows - rows @ modes.T @ modes), dtype=float)
            excess = np.sqrt(missed / squares[rank:].sum()) - 1
            print(
                f"{name:14}{seconds:6.2f} s{seconds / ours:7.2f}{run.gigabytes:6.2f} GB"
                f"{worst:13.3%}{excess:+12.3%}"
            )


def compare_shred(python: Path, channel: Path, triplets: Path, count: int) -> None:
    """Each on one thread, with the same splits and the first `count` triplets."""
    print(f"\nSHRED on {channel}, {count} triplets")
    inputs = channel, triplets, "--count", count
    peer = measure(python, HERE / "peers/pyshred_fit.py", *inputs)
    fits = [json.loads(line) for line in peer.out.splitlines() if line.startswith("{")]
    seconds = float(np.median([fit["cpu_seconds"] for fit in fits]))
    print(*(fit["errors"] for fit in fits), sep="\n")
    print(f"PySHRED: {seconds:.1f} s a fit, {peer.gigabytes:.2f} GB\n")
    ours = measure(sys.executable, HERE / "sensors.py", *inputs, "shred")
    print(f"{ours.out}Modescope: {ours.gigabytes:.2f} GB")
    for line in ours.out.splitlines():
        if timed := re.search(r"([\d.]+) s of CPU", line):
            print(f"PySHRED takes {seconds / float(timed[1]):.1f} times the {timed[0]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="*", default=[200, 20])
    parser.add_argument("--decay", type=float, default=0.8, help="of the singular values")
    parser.add_argument("--peers", nargs="*", default=POD_PEERS, choices=POD_PEERS)
    parser.add_argument("--channel", type=Path, help="the channel scan at full size")
    parser.add_argument("--triplets", type=Path, help="rows of x1, y1, x2, y2, x3, y3")
    parser.add_argument("--count", type=int, default=5, help="of triplets to fit")
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    python = environment(WORK / "pod-peers", "scikit-learn", "pymor", "modulo_vki")
    compare_pod(python, options.ranks, options.decay, options.peers)
    if options.channel and options.triplets:
        packages = "torch==2.13.0", "setuptools<81", "pyshred==1.1.0", "h5py"
        python = environment(WORK / "shred-peers", *packages)
        compare_shred(python, options.channel, options.triplets, options.count)


if __name__ == "__main__":
    main()
