"""The forms in which a user may give one argument, and what each form must lead to."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import pandas as pd

# What a form must lead to. A refusal is an InputError or TypeError that names the argument.
SAME = "the answer to the plain form"
SAME_OR_REFUSED = "that, or a refusal"
REFUSED = "a refusal"
SOUND_OR_REFUSED = "an answer free of NaN, or a refusal"
SOUND = "an answer free of NaN"


@dataclass(frozen=True)
class Argument:
    """A valid value: an int is a count, a float a number, and a list an array of fixed shape.

    Of a callable, it is the result that takes each form. The sets name the forms that this
    argument treats unlike others of its type, and `called` is what else a message may call it.
    """

    value: object
    accepts: frozenset = frozenset()
    refuses: frozenset = frozenset()
    skips: frozenset = frozenset()
    called: str = ""
    pointwise: bool = False


def given(value, accepts="", refuses="", skips="", **options):
    argument = value if isinstance(value, Argument) else Argument(value)
    return replace(
        argument,
        accepts=argument.accepts | set(accepts.split()),
        refuses=argument.refuses | set(refuses.split()),
        skips=argument.skips | set(skips.split()),
        **options,
    )


def positive(value, **options):
    return given(value, refuses="negative zero", **options)


def nonnegative(value, **options):
    return given(given(value, accepts="zero", refuses="negative"), **options)


def any_length(value, **options):
    return given(given(value, accepts="shorter longer"), **options)


def pointwise(value, **options):
    """An array with one row of the answer for each of its own rows."""
    return any_length(value, pointwise=True, **options)


SEED = given(1, accepts="huge overflowing")


def with_last(entry):
    def change(values):
        values = np.array(values, np.result_type(entry, float))
        values.flat[-1] = entry
        return values[()]

    return change


def read_only(values):
    values = np.array(values)
    values.flags.writeable = False
    return values


def strided(values):
    """A view that runs backwards, through memory with NaN between its entries."""
    spaced = np.stack([values[::-1], np.full(values.shape, np.nan)], axis=-1)
    return spaced[::-1, ..., 0]


def tuples(values):
    return tuple(map(tuples, values)) if values.ndim else float(values)


def labelled(values):
    index = np.roll(np.arange(len(values)), 1)
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index=index)


def masked_last(values):
    return np.ma.array(values, mask=np.isnan(with_last(np.nan)(values)))


def matrix(values):
    return np.atleast_2d(values).view(np.matrix)  # the constructor warns


BAD = {
    "nan": (with_last(np.nan), REFUSED),
    "inf": (with_last(np.inf), REFUSED),
    "-inf": (with_last(-np.inf), REFUSED),
    "masked": (masked_last, REFUSED),
    "complex": (lambda v: v + 1j, REFUSED),
    "text": (lambda v: np.asarray(v).astype(str).tolist(), REFUSED),
    "ragged": (lambda v: [np.asarray(v).tolist(), [1.0, [1.0]]], REFUSED),
    "none": (lambda v: None, SOUND_OR_REFUSED),
    "zero": (lambda v: 0 * v, SOUND_OR_REFUSED),
    "negative": (lambda v: -v, SOUND_OR_REFUSED),
}
NUMBER = {
    "int": (int, SAME),
    "float": (float, SAME),
    "uint8": (lambda v: np.array(v).astype(np.uint8)[()], SAME),
    "float32": (np.float32, SAME),
    "0-d": (np.array, SAME),
    "fraction": (Fraction, SAME_OR_REFUSED),
    "listed": (lambda v: [v], SAME_OR_REFUSED),
    "bool": (lambda v: True, SOUND_OR_REFUSED),
    "empty": (lambda v: [], REFUSED),
    "several": (lambda v: np.full(7, v), REFUSED),
    "overflowing": (lambda v: 10**400, REFUSED),
    **BAD,
}
COUNT = {
    **NUMBER,
    "negative": (lambda v: -1, REFUSED),
    "fractional": (lambda v: v + 0.5, REFUSED),
    "huge": (lambda v: 10**12, REFUSED),
}
ARRAY = {
    "float64": (np.array, SAME),
    "list": (np.ndarray.tolist, SAME),
    "tuple": (tuples, SAME),
    "int": (lambda v: v.astype(int), SAME),
    "uint8": (lambda v: v.astype(np.uint8), SAME),
    "bool": (lambda v: v.astype(bool), SAME_OR_REFUSED),
    "float32": (np.float32, SAME),
    "big-endian": (lambda v: v.astype(">f8"), SAME),
    "objects": (lambda v: v.astype(object), SAME),
    "read-only": (read_only, SAME),
    "strided": (strided, SAME),
    "fortran": (np.asfortranarray, SAME),
    "pandas": (labelled, SAME),
    "unmasked": (np.ma.array, SAME),
    "matrix": (matrix, SAME_OR_REFUSED),
    "first-axis": (lambda v: v[None], SAME_OR_REFUSED),
    "last-axis": (lambda v: v[..., None], SAME_OR_REFUSED),
    "flat": (np.ravel, SOUND_OR_REFUSED),
    "empty": (lambda v: v[:0], SOUND_OR_REFUSED),
    "no-columns": (lambda v: np.empty((len(v), 0)), SOUND_OR_REFUSED),
    "one-row": (lambda v: v[:1], SOUND_OR_REFUSED),
    "no-axis": (lambda v: v[0], SOUND_OR_REFUSED),
    "shorter": (lambda v: v[:-1], REFUSED),
    "longer": (lambda v: np.concatenate([v, v[-1:] + 1]), REFUSED),
    "text-objects": (lambda v: v.astype(str).astype(object), REFUSED),
    **BAD,
}
CASTS = {"int", "uint8", "float32", "bool"}
FIRST_ROWS = {"empty", "one-row", "no-axis", "shorter"}


def forms(value, returned=False):
    """The forms that `value` can take. A callable's results cannot be cast without loss."""
    if isinstance(value, int):
        return COUNT
    unfit = set(CASTS) if returned else set()
    if not returned:
        unfit |= {"int"} if np.any(np.mod(value, 1)) else set()
        unfit |= {"uint8"} if np.any(np.mod(value, 256) // 1 != value) else set()
        unfit |= {"bool"} if np.ndim(value) and not np.isin(value, [0, 1]).all() else set()
        assert np.array_equal(np.float32(value), value), "choose values that float32 holds"
    if np.ndim(value) < 2:
        unfit |= {"fortran", "flat"}
    if np.ndim(value) > 2:
        unfit |= {"pandas", "matrix"}
    if np.ndim(value) and len(value) < 3:
        unfit |= {"shorter"}
    table = ARRAY if np.ndim(value) else NUMBER
    return {name: form for name, form in table.items() if name not in unfit}
