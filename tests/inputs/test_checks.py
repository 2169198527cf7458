"""What the shared checks do with values that the sweep of public calls does not make."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from lqk import checks
from lqk.checks import InputError


@pytest.mark.parametrize("check", [checks.number, checks.positive, checks.count])
@pytest.mark.parametrize(
    "value", [True, np.True_, np.ma.masked, np.timedelta64(3, "ns"), np.array("3"), pd.NA]
)
def test_what_only_looks_like_a_number_is_refused(check, value):
    with pytest.raises(InputError, match=r"^rate must be a"):
        check("rate", value)


def test_a_count_keeps_every_digit():
    assert checks.count("seed", np.uint64(2**64 - 1)) == 2**64 - 1


@pytest.mark.parametrize("entry", ["1", b"1", np.complex64(1), np.timedelta64(3, "ns"), 10**400])
def test_an_object_that_is_not_a_real_number_is_refused(entry):
    with pytest.raises(InputError, match=r"^y must be an array of real numbers"):
        checks.array("y", np.array([1.0, entry], object))


def test_none_is_a_missing_entry_but_not_an_array():
    assert np.array_equal(checks.array("y", [Decimal(1), None], allow_nan=True), [1, np.nan], True)
    with pytest.raises(InputError, match="received None"):
        checks.array("y", None, allow_nan=True)


def test_rows_in_a_list_keep_their_masks():
    with pytest.raises(InputError, match="y holds nan at index 1, 0"):
        checks.array("y", [[1, 2], np.ma.masked_equal([3, 4], 3)])


def test_a_function_may_refill_one_nested_list():
    buffer = [[0.0]]

    def refilling(t):
        buffer[0][0] = t
        return buffer

    assert checks.values_at("F", refilling, np.arange(2.0)).tolist() == [[[0]], [[1]]]


@pytest.mark.parametrize(
    ("later", "message"), [(np.ma.masked, "holds nan"), (np.inf, "holds inf"), ([1], "must have")]
)
def test_a_bad_result_is_named_with_its_time(later, message):
    with pytest.raises(InputError, match=rf"^F\(1.0\) {message}"):
        checks.values_at("F", lambda t: later if t else 1.0, np.arange(2.0))
