import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagcast.config.expression import Expression

TAGS = {
    "a": [6.0, 1.0],
    "b": [2.0, 0.0],
    "炉温": [3.0, np.nan],
    "TI101.PV": [4.0, 9.0],
    "µ": [1.0, 2.0],
    "ｘ": [7.0, 8.0],
}


def value(text):
    return Expression(text)({tag: np.array(values) for tag, values in TAGS.items()})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - b * 2 ** 2", [-2, 1]),
        ("a / b", [3, np.nan]),
        ("max(a, 2) + abs(-b)", [8, 2]),
        ("sqrt({TI101.PV})", [2, 3]),
        ("a > 2 and not b == 0", [1, 0]),
        ("a > 0 or 炉温 > 0", [1, np.nan]),
        ("a / b > 1", [1, np.nan]),
        ("b > 0 and a / b > 1", [1, 0]),
        ("b == 0 or a / b > 5", [0, 1]),
        ("b == 0 and a / b > 5", [0, np.nan]),
        ("min(a / b, 5)", [3, np.nan]),
        ("log(b - 1) < 1", [1, np.nan]),
        ("a + 9 ** 9 ** 9 ** 9", [np.nan, np.nan]),
        ("µ + ｘ", [8, 10]),
        ("a +\n  b", [8, 1]),
    ],
)
def test_values(text, expected):
    np.testing.assert_array_equal(value(text), expected)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "a.real",
        "a[0]",
        "(lambda: a)()",
        "[a for a in b]",
        "(a := 1)",
        "f'{a}'",
        "a ^ 2",
        "0 < a < 1",
        "max(a)",
        "abs(a, out=b)",
        "a # b",
        "a = 1",
        "1 + 1",
        "",
        "a\0",
        "-" * 499 + "a",
        "a+" * 300 + "a",
    ],
)
def test_anything_but_arithmetic_is_refused(text):
    with pytest.raises(ValueError, match="expected"):
        Expression(text)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"ab()+-*/<,.1 ", "**", " not ", " or ", "min(", "log(", "1e999"]), max_size=8))
def test_a_formula_that_loads_gives_finite_numbers_or_none(parts):
    try:
        formula = Expression("".join(parts))
    except ValueError as error:
        assert "expected" in str(error)
    else:
        result = formula({tag: np.array([0.0, -1.0, 1e300]) for tag in formula.tags})
        assert result.shape == (3,)
        assert not np.isinf(result).any()
