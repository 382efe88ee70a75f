import numpy as np
import pytest

from tagcast.errors import UserError
from tagcast.times import HOUR, MINUTE, format_time, parse_time

START = parse_time("2024-03-14T00:00")
RANDOM = np.random.default_rng(1)


def at(hours):
    return format_time(START + round(hours * HOUR))


def hours(times):
    return ((times - START) / HOUR).tolist()


def wide(labs):
    return "time,x,lab\n" + "".join(f"{at(i)},{i * i % 11}.5,{lab}\n" for i, lab in enumerate(labs))


PROCESS = "time,x\n" + "".join(f"{at(i)},{i % 5}.5\n" for i in range(12))
LIMS = {
    "wide": "Sample ID,Sampled,Reported,lab,feo\n"
    + "".join(f"{71 + i},{at(i + 0.25)},{at(i + 2)},1.{i},8.{i}\n" for i in (1, 4, 7)),
    "result time first": "Result time,lab,Sample time,feo\n"
    + "".join(f"{at(i + 2)},1.{i},{at(i + 0.25)},8.{i}\n" for i in (1, 4, 7)),
    "one date": "Date,Sample time,Result time,lab,feo\n"
    + "".join(f"2024-03-14,{i}:15,{i + 2}:00,1.{i},8.{i}\n" for i in (1, 4, 7)),
    "long": "SAMPLE ID,DATE SAMPLED,DATE RECEIVED,DATE ANALYZED,COMPONENT,RESULT,UNITS,STATUS\n"
    + "".join(
        f"{71 + i},{at(i + 0.25)},{at(i + 1)},{at(i + 2)},{name},{whole}.{i},%,{'Rejected' if i == 9 else 'Approved'}\n"
        for i in (1, 4, 7, 9)
        for name, whole in (("lab", 1), ("feo", 8))
    ),
    "Chinese": "取样时间,报出时间,lab,feo\n" + "".join(f"{at(i + 0.25)},{at(i + 2)},1.{i},8.{i}\n" for i in (1, 4, 7)),
}


@pytest.mark.parametrize("form", LIMS)
def test_sample_and_result_times(read, form):
    record = read(PROCESS, LIMS[form])
    lab = record.series["lab"]
    assert list(record.series) == ["x", "lab"]
    assert hours(record.rows) == list(range(12))
    assert (hours(lab.times), hours(lab.arrived), lab.values.tolist()) == (
        [1.25, 4.25, 7.25],
        [3, 6, 9],
        [1.1, 1.4, 1.7],
    )
    assert any(note.startswith("Left out feo: lab results") for note in record.notes)
    assert hours(read(PROCESS, LIMS[form], inputs=["x", "feo"]).series["feo"].times)[:3] == [3, 6, 9]


def test_only_labs(read):
    assert hours(read(LIMS["wide"]).rows) == [1.25, 4.25, 7.25]


def test_a_correction_is_kept_and_a_copy_is_not(read):
    lab = read(LIMS["wide"] + f"72,{at(1.25)},{at(8)},1.2,\n", LIMS["wide"]).series["lab"]
    assert (hours(lab.times)[:3], hours(lab.arrived)[:3]) == ([1.25, 1.25, 4.25], [3, 8, 6])
    assert lab.values.tolist() == [1.1, 1.2, 1.4, 1.7]


def test_a_result_is_never_known_early(read):
    text = f"sampled,reported,lab\n{at(1)},{at(2)},1.1\n{at(3)},{at(6)},1.2\n{at(5)},,1.3\n"
    assert hours(read(text).series["lab"].arrived) == [2, 6, 8]
    assert hours(read(f"sampled,reported,lab\n{at(1)},2024-03-14,1.1\n").series["lab"].arrived) == [24]
    assert hours(read("Date,Sample time,Result time,lab\n2024-03-14,23:00,01:00,1.1\n").series["lab"].arrived) == [25]
    with pytest.raises(UserError, match="dated before their samples"):
        read(text.replace("sampled,reported", "reported,sampled"))


def test_result_times_beside_process_data(read):
    text = "time,x,lab,result_time\n" + "".join(
        f"{at(i)},{i % 5}.5," + ("," if i % 4 else f"1.{i},{at(i + 2)}") + "\n" for i in range(12)
    )
    record = read(text)
    assert hours(record.series["x"].times) == list(range(12))
    assert hours(record.series["lab"].arrived) == [2, 6, 10]


@pytest.mark.parametrize("held", [False, True])
def test_sample_times_beside_process_data(read, held):
    text = "time,x,sample_time,lab\n" + "".join(
        f"{at(i)},{i % 5}.5," + ("," if i % 4 and not held else f"{at(i // 4 * 4 - 1.5)},1.{i // 4}") + "\n"
        for i in range(12)
    )
    record = read(text)
    assert hours(record.series["x"].times) == list(range(12))
    assert (hours(record.series["lab"].times), hours(record.series["lab"].arrived)) == ([-1.5, 2.5, 6.5], [0, 4, 8])


def test_other_results_in_a_lab_report_without_result_times(read):
    same = read(PROCESS, f"time,lab,feo\n{at(1)},1.1,8.1\n{at(5)},1.2,8.3")
    assert list(same.series) == ["x", "feo", "lab"]  # a replay delays it as it does the target
    other = read(PROCESS, f"time,lab,feo\n{at(1)},1.1,\n{at(2)},,8.1\n{at(5)},1.2,\n{at(7)},,8.3")
    assert list(other.series) == ["x", "lab"]
    assert other.notes[0].startswith("Left out feo: lab results on other samples")


def test_sample_points_are_not_mixed(read):
    text = "sampled,sample point,component,result\n" + "".join(
        f"{at(i)},{'Cooler' if i % 2 else 'Feed'},lab,1.{i}\n" for i in range(6)
    )
    with pytest.raises(UserError, match=r"nearest are .*'Cooler/lab'"):
        read(text)
    assert read(text, labs=["Cooler/lab"]).series["Cooler/lab"].values.tolist() == [1.1, 1.3, 1.5]


def test_the_historians_copy_of_a_lab_is_not_a_second_sample(read):
    assert hours(read(wide([1.1] * 6 + [1.4] * 6), LIMS["wide"]).series["lab"].times) == [1.25, 4.25, 7.25]


@pytest.mark.parametrize("every", [2, 4, 30])
def test_held_results_are_collapsed(read, every):
    results = RANDOM.normal(2, 0.2, 20).round(4)
    record = read(wide(np.repeat(results, every)[:-1]))
    assert record.series["lab"].values.tolist() == results.tolist()
    assert hours(record.series["lab"].times) == list(range(0, 20 * every, every))
    assert "repeats of the last result" in record.notes[0]


@pytest.mark.parametrize("every", [2, 4, 30])
def test_interpolated_results_are_collapsed(read, every):
    results = 2 + RANDOM.uniform(0.1, 0.3, 20).round(3) * (-1) ** np.arange(20)
    line = np.interp(np.arange(20 * every - every + 1), np.arange(20) * every, results).round(4)
    lab = read(wide(line)).series["lab"]
    np.testing.assert_allclose(lab.values, results[:-1])  # nothing shows that the last row is a sample


@pytest.mark.parametrize(
    "labs",
    [
        RANDOM.normal(2, 0.01, 200).round(2),
        np.sin(np.arange(200) / 30).round(3),
        [("" if i % 4 else 1.9 if i % 40 else 2.0) for i in range(200)],
        np.arange(200) % 7 + 0.5,
    ],
    ids=["coarse", "smooth", "sparse and steady", "sawtooth"],
)
def test_true_results_are_not_collapsed(read, labs):
    assert len(read(wide(labs)).series["lab"].times) == sum(lab != "" for lab in labs)


ROUNDED = [1.9] * 9 + [2.0] + [1.9] * 14 + [1.8] * 3 + [1.9] * 12 + [2.0] + [1.9] * 8


@pytest.mark.parametrize("minutes", [10, 30, 120])
@pytest.mark.parametrize("form", ["time,lab\n{t},{v}", "time,feo,lab\n{t},8.{i},{v}", "time,tag,value\n{t},lab,{v}"])
def test_rounded_results_are_each_a_sample(read, form, minutes):
    head, row = form.split("\n")
    lines = [row.format(t=at(i * minutes / 60), v=value, i=i) for i, value in enumerate(ROUNDED)]
    assert read("\n".join([head, *lines]), inputs=[]).series["lab"].values.tolist() == ROUNDED


@pytest.mark.parametrize("form", ["Sampled,lab\n{t},1.9", "time,Sample ID,x,lab\n{t},S{i},{i}.5,1.9"])
def test_the_rows_of_a_labs_table_are_results_though_all_are_equal(read, form):
    head, row = form.split("\n")
    lab = read("\n".join([head, *(row.format(t=at(i / 12), i=i) for i in range(30))])).series["lab"]
    assert (len(lab.times), lab.is_table, lab.held) == (30, True, False)


def test_a_quick_second_sample_does_not_make_a_held_column_a_list_of_results(read):
    record = read(wide(np.repeat([1.9, 2.0, 2.1, 1.8, 1.9], [8, 8, 1, 7, 8])))
    assert hours(record.series["lab"].times) == [0, 8, 16, 17, 24]


@pytest.mark.parametrize(("values", "count"), [([0.04, 0.05], 12), ([1652.5, 1648.1], 2)])
def test_a_row_for_each_heat_has_a_result_unless_it_repeats_to_four_digits(read, values, count):
    text = "time,heat,x,lab\n" + "".join(f"{at(i)},H{i},{i}.5,{values[i // 6]}\n" for i in range(12))
    assert len(read(text, labels=["heat"]).series["lab"].times) == count


def test_ids_and_stamps_as_written(read):
    text = "Sample ID,Sampled,lab\nS1,2024-10-27 02:30,1.5\nS2,2024-10-27 02:30,2.5\nS3,2024-10-27 04:00,3.5\n"
    lab = read(text, timezone="Europe/Berlin").series["lab"]
    assert lab.sample_ids == ["S1", "S2", "S3"]
    assert (lab.stamps - parse_time("2024-10-27T02:30")).tolist() == [0, 1, 90 * MINUTE]


def test_numbers_that_start_again_are_no_ids(read):
    text = "Sample ID,Sampled,lab\n" + "".join(f"{i % 4},{at(i)},{i}.5\n" for i in range(12))
    assert read(text).series["lab"].sample_ids is None


@pytest.mark.parametrize(
    ("later", "values"),
    [("1.5,Cancelled", [2.5]), ("Cancelled,", [2.5]), ("7.7,Rejected", [1.5, 2.5]), (",", [1.5, 2.5])],
)
def test_a_later_file_takes_a_result_back_but_a_failed_retest_does_not(read, later, values):
    head = "Sampled,lab,Status\n"
    lab = read(f"{head}{at(1)},1.5,Approved\n{at(2)},2.5,Approved\n", f"{head}{at(1)},{later}\n").series["lab"]
    assert lab.values.tolist() == values
    assert [each.time for each in lab.cancelled] == [START + HOUR] * (2 - len(values))


def test_results_below_the_limit_are_each_a_sample(read):
    text = "sampled,lab\n" + "".join(
        f"{format_time(START + i * 480 * MINUTE)},{'<0.05' if i % 9 else 0.07}\n" for i in range(30)
    )
    record = read(text)
    assert len(record.series["lab"].times) == 30
    assert any("taken as the limit itself: 26 in lab" in note for note in record.notes)
