"""The leading eigenpairs of a symmetric matrix, without stopping other threads.

numpy computes all of them in double precision, which takes four times as long. scipy's wrapper
keeps the interpreter lock, and with it the window, for a quarter of a second. So LAPACK is called
through the function pointers that scipy publishes for compiled code.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from modescope.core.arrays import Array
from modescope.core.parallel import one_blas_thread

_SMALL = 500  # Up to this size, numpy is done before scipy is imported.


def leading_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """The `count` largest eigenvalues, and their vectors as rows. `matrix` is overwritten."""
    if len(matrix) <= _SMALL:
        values, columns = np.linalg.eigh(matrix)
        vectors = columns.T
    else:
        values, vectors = _syevr(np.ascontiguousarray(matrix), count)
    return values[: -count - 1 : -1], np.ascontiguousarray(vectors[: -count - 1 : -1])


def _syevr(matrix: Array, count: int) -> tuple[Array, Array]:
    n, dtype = len(matrix), matrix.dtype
    values, vectors = np.empty(n, dtype), np.empty((count, n), dtype)
    work, integer_work = np.empty(80 * n, dtype), np.empty(10 * n, np.intc)
    unused, found, status = np.zeros(1, dtype), np.zeros(1, np.intc), np.zeros(1, np.intc)
    job, by_index, upper = (np.frombuffer(letter, np.uint8) for letter in (b"V", b"I", b"U"))
    arguments = [
        np.array([argument], np.intc) if isinstance(argument, int) else argument
        for argument in (
            *(job, by_index, upper, n, matrix, n, unused, unused, n - count + 1, n, unused),
            *(found, values, vectors, n, np.empty(2 * n, np.intc)),
            *(work, len(work), integer_work, len(integer_work), status),
        )
    ]
    routine = _lapack("ssyevr" if dtype == np.float32 else "dsyevr", len(arguments))
    with one_blas_thread():
        routine(*(argument.ctypes.data for argument in arguments))
    if status[0] or found[0] != count:
        raise np.linalg.LinAlgError(f"LAPACK's syevr failed with status {status[0]}")
    return values[:count], vectors


@cache
def _lapack(name: str, n_arguments: int) -> Any:
    from scipy.linalg import cython_lapack

    capsule, thing, text = cython_lapack.__pyx_capi__[name], ctypes.py_object, ctypes.c_char_p
    signature = ctypes.PYFUNCTYPE(text, thing)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, thing, text)
    address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)
