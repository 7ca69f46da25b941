"""NumPy's eigenvalues in one type whatever the data, after whether NumPy's own were real."""

from __future__ import annotations

from typing import Any

import numpy as np


def _widened(*results: np.ndarray[Any, Any]) -> tuple[Any, ...]:
    wide = (result.astype(np.result_type(result, np.complex64)) for result in results)
    return results[0].dtype.kind != "c", *wide


def eig(a: np.ndarray[Any, Any]) -> tuple[Any, ...]:
    return _widened(*np.linalg.eig(a))


def eigvals(a: np.ndarray[Any, Any]) -> tuple[Any, ...]:
    return _widened(np.linalg.eigvals(a))
