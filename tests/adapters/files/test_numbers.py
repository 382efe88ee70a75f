import numpy as np
import pytest

from tagcast.errors import UserError

NAN = float("nan")


def table(cells, separator=";", beside="1"):
    lines = [
        ["time", "x", "y"],
        *([f"2024-03-14 {i:02}:00", f'"{cell}"', f'"{beside}"'] for i, cell in enumerate(cells)),
    ]
    return "\n".join(map(separator.join, lines))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234,5", "987,1", "1.002"], [1234.5, 987.1, 1002]),
        (["1,234.5", "987.1", "1,002"], [1234.5, 987.1, 1002]),
        (["1 234,5", "1\u202f234,5", "1'234,5"], [1234.5] * 3),
        (["1,234,567", "12,34,567"], [1234567] * 2),
        (["9,233", "9,342"], [9.233, 9.342]),
        (["1,9", "1.8"], [1.9, 1.8]),
        (["1,5E-3", "−2,5", "3,5-", "(4,5)", "+,5"], [0.0015, -2.5, -3.5, -4.5, 0.5]),
        (["<0.05", "> 99", "≤0.1", "0.2"], [0.05, 99, 0.1, 0.2]),
        (["12.5 %", "13%"], [12.5, 13]),
        (["21.5", "3.7E+29", "6.2E+14", "-32768", "20.8", "22"], [21.5, NAN, NAN, NAN, 20.8, 22]),
        (["2.1E+13", "3.5E+13", "9999"], [2.1e13, 3.5e13, 9999]),
        (["60.5", "999999999", "-999999999", "61"], [60.5, NAN, NAN, 61]),
        (["60.5", "1.2E+9", "61"], [60.5, NAN, 61]),
        (["12.42", "1.233.333.333", "1.166.666.667", "12.02"], [12.42, NAN, NAN, 12.02]),
        (["12,42", "1,233,333", "12,02"], [12.42, NAN, 12.02]),
        (["1.233.333", "1.166.667"], [1233333, 1166667]),
        (["TRUE", "false", "Bad"], [1, 0, NAN]),
        (["1.5", "2.5", "Off"], [1.5, 2.5, NAN]),
        (
            ["1.5", "2.5", "3.5", "4.5", "5.5", "404 Error", "3.4028235E+38", "NaN", "1.2.3", "1 2"],
            [1.5, 2.5, 3.5, 4.5, 5.5, *[NAN] * 5],
        ),
    ],
)
def test_cells(read, cells, values):
    np.testing.assert_array_equal(read(table(cells), labs=[]).series["x"].values, values)


@pytest.mark.parametrize(("beside", "value"), [("2.5", 1234), ("2,5", 1.234)])
def test_another_column_shows_the_mark(read, beside, value):
    assert read(table(["1,234", "1,250"], beside=beside), labs=[]).series["x"].values[0] == value


@pytest.mark.parametrize(
    ("cells", "separator"), [(["1,234", "987"], ";"), (["1,234", "1,250"], ","), (["1,234", "1.9", "1.8"], ";")]
)
def test_ambiguous_numbers_need_the_option(read, cells, separator):
    text = table(cells, separator)
    with pytest.raises(UserError, match=r"'1,234' in column x could be 1234 or 1.234.*--decimal"):
        read(text, labs=[])
    assert read(text, labs=[], decimal="point").series["x"].values[0] == 1234
    assert read(text, labs=[], decimal="comma").series["x"].values[0] == 1.234
    assert list(read(text, labs=[], exclude=["x"]).series) == ["y"]


def test_the_option_for_one_file_does_not_spoil_a_plain_one(read):
    assert read(table(["1.234", "1.250"], ","), labs=[], decimal="comma").series["x"].values[0] == 1.234


def test_a_tag_that_is_mostly_down_is_still_a_tag(read):
    assert "x" in read(table(["1.5", "2.5", "3.5", *["Shutdown"] * 15]), labs=[]).series
    assert "x" not in read(table(["304", "316L", "A36", "S235"]), labs=[]).series


@pytest.mark.parametrize("word", ["retracted", "Withdrawn", "Unapproved", "Not approved", "X", "Failed", "Cancelled"])
def test_a_quality_that_is_not_known_to_be_good_is_not_good(read, word):
    text = "sampled,lab,status\n" + "".join(
        f"2024-03-14 {i:02}:00,{i}.5,{word if i == 2 else 'Approved'}\n" for i in range(5)
    )
    record = read(text)
    assert record.series["lab"].values.tolist() == [0.5, 1.5, 3.5, 4.5]
    assert record.series["lab"].cancelled or any(word in note for note in record.notes)
    assert len(read(text, good=["approved", word]).series["lab"].values) == 5


def test_a_result_that_fails_its_spec_is_still_true(read):
    text = "sampled,lab,status\n2024-03-14 01:00,1.5,Pass\n2024-03-14 02:00,2.5,Fail\n"
    assert read(text).series["lab"].values.tolist() == [1.5, 2.5]


def test_quality_codes_that_could_mean_either(read):
    text = "tag,time,value,quality\n" + "".join(f"x,2024-03-14 {i:02}:00,{i}.5,{i % 2}\n" for i in range(10))
    with pytest.raises(UserError, match="codes 0, 1 in column quality"):
        read(text, labs=[])
    assert np.isfinite(read(text, labs=[], exclude=["quality"]).series["x"].values).all()
