"""Python's numbers and nested lists, which take the type of their parameter."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import CallError


def numpy_type(name: str) -> np.dtype[Any]:
    try:
        return np.dtype(name)
    except TypeError:
        raise CallError(f"NumPy has the type {name} only once ml_dtypes is imported") from None


def as_number(item: Any, scalar: str) -> int | float:
    """A list may also hold NumPy's scalars."""
    if isinstance(item, np.generic | np.ndarray) and item.ndim == 0:
        item = float(item) if isinstance(item, np.floating) else item.item()
    if isinstance(item, list | tuple | np.ndarray):
        raise CallError("the rows of a list must all have one length")
    if not isinstance(item, int | float):
        raise CallError(f"a {type(item).__name__} cannot be passed as {scalar}")
    if isinstance(item, float) and "float" not in scalar:
        raise CallError(f"a float cannot be passed as {scalar}")
    return item


def round_to_odd(number: int | float) -> int | float:
    """Makes an integer exact as a double, so that a narrower float rounds it as it would have."""
    if isinstance(number, float):
        return number
    excess = max(number.bit_length() - sys.float_info.mant_dig, 0)
    return (number >> excess | bool(number % (1 << excess))) << excess


def as_floats(numbers: list[int | float], scalar: str) -> NDArray[Any] | None:
    """None if a finite number would become infinite."""
    exact = numbers if scalar == "float64" else list(map(round_to_odd, numbers))
    try:
        doubles = np.array(exact, np.float64)
    except OverflowError:
        return None
    with np.errstate(all="ignore"):
        floats = doubles.astype(numpy_type(scalar))
    return floats if np.array_equal(np.isinf(floats), np.isinf(doubles)) else None


def as_integers(numbers: list[int | float], scalar: str) -> NDArray[Any] | None:
    """None if a number is outside the type's range."""
    least, most = (0, 1) if scalar == "bool" else (np.iinfo(scalar).min, np.iinfo(scalar).max)
    fits = least <= min(numbers, default=0) and max(numbers, default=0) <= most
    return np.array(numbers, scalar) if fits else None


def as_array(item: object, scalar: str) -> NDArray[Any]:
    """Numbers and lists take the given type, which they must fit. Arrays keep their own."""
    if hasattr(item, "__array__"):
        return np.asarray(item)
    # Left to choose a type itself, NumPy would make floats of [2**64 - 1, 1].
    try:
        nested = np.array(item, object)
    except ValueError:
        raise CallError("the rows of a list must all have one length") from None
    numbers = nested.ravel().tolist()
    is_float = "float" in scalar
    if not set(map(type, numbers)) <= ({bool, int, float} if is_float else {bool, int}):
        numbers = [as_number(number, scalar) for number in numbers]
    array = as_floats(numbers, scalar) if is_float else as_integers(numbers, scalar)
    if array is None:
        raise CallError(f"a number does not fit in {scalar}")
    return array.reshape(nested.shape)
