"""What the benchmarks share: child processes with their time and peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

CLI = str(Path(sys.executable).with_name("modescope-cli"))
WORK = Path(tempfile.gettempdir()) / "modescope-benchmarks"


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float
    """Peak resident memory, mapped pages included."""
    out: str


def measure(*command: object) -> Measured:
    # Where these two are set, they hold numpy to an older processor's kernels.
    dropped = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile("w+") as errors:
        # GNU time starts the command from a small process; a child of ours would inherit our peak.
        timed = ["time", "--format=%M", f"--output={peak.name}", *map(str, command)]
        start = time.perf_counter()
        child = subprocess.run(
            timed, env=environment, stdout=subprocess.PIPE, stderr=errors, text=True, check=False
        )
        seconds = time.perf_counter() - start
        if child.returncode:
            errors.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        return Measured(seconds, int(peak.read()) * 1024 / 1e9, child.stdout)


def large_input(name: str) -> str:
    """The folder of `paper`, `paper-x10` or `million`, made if need be; other names as they are."""
    if name not in ("paper", "paper-x10", "million"):
        return name
    if not (WORK / name).exists():
        subprocess.run(
            [sys.executable, Path(__file__).with_name("synthetic.py"), WORK / name], check=True
        )
    return str(WORK / name)
