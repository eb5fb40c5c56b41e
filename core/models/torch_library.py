"""Loading torch without stopping other threads."""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path


def preload_torch() -> None:
    """Call it before importing torch in a worker.

    Python keeps the interpreter lock, and with it the window, for the 0.2 s that torch's library
    takes to start. Called as a C function, `dlopen` lets go of it. If that fails, nothing is lost.
    """
    spec = None if "torch" in sys.modules else find_spec("torch")
    if sys.platform != "linux" or spec is None or spec.origin is None:
        return
    dlopen = ctypes.CDLL("libdl.so.2").dlopen
    dlopen.restype = ctypes.c_void_p
    # In the order, and with the scopes, in which torch loads them.
    for name, scope in (("global_deps", os.RTLD_GLOBAL), ("cpu", os.RTLD_LOCAL)):
        library = Path(spec.origin).with_name("lib") / f"libtorch_{name}.so"
        if not dlopen(os.fsencode(library), os.RTLD_NOW | scope):
            return
