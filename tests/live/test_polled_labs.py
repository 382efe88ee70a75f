"""Lab results from a database or a folder, all the way into the store: none is invented, doubled, lost or overruled."""

import random

import pytest

from tagcast.events import Action
from tagcast.wording import describe
from tests.support.plant import at
from tests.support.polled import PolledPlant, clock


@pytest.fixture
def plant(tmp_path):
    made = []

    def make(*given, **sensor):
        made.append(PolledPlant(tmp_path, *given, **sensor))
        return made[-1]

    yield make
    for each in made:
        each.stop()


class Lims:
    """The same three results in a database or in an export, with a sensor that has run since before the first."""

    def __init__(self, plant, with_ids):
        self.plant, self._with_ids = plant, with_ids
        self.rows = {}
        plant.insert("a", 0, 9.5)
        plant.save("inputs.csv", 0, "time,a", f"{clock(0)},9.5")
        plant.start(0)
        for minute, value in ((60, 1.9), (120, 1.9), (180, 2.1)):
            self.put(minute + 30, f"S{minute}", minute, value)
            plant.poll(minute + 30)

    def put(self, now, sample, minute, value, status="Approved"):
        self.rows[sample] = minute, value, status
        self.plant.execute("delete from rows where tag = 'y'")
        lines = ["Sample ID,Sampled,Component,Result,Status"]
        for name, (minute, value, status) in self.rows.items():
            self.plant.insert("y", minute, value, name if self._with_ids else None, quality=status)
            lines.append(f"{name if self._with_ids else ''},{clock(minute)},y,{value or ''},{status}")
        self.plant.save("lims.csv", now, *lines)

    def change(self, now, *row, stopped=False):
        self.put(now, *row)
        (self.plant.start if stopped else self.plant.poll)(now)
        return self.plant.results()


FIRST, SECOND, THIRD = (60, 1.9, "learned"), (120, 1.9, "learned"), (180, 2.1, "learned")


@pytest.fixture(params=["sql", "folder"])
def kind(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["by stamp", "by id"])
def lims(plant, kind, request):
    return Lims(plant(kind), request.param)


@pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])
def test_a_cancelled_or_blanked_result_is_rejected_until_it_comes_back(lims, stopped):
    for i, (value, status) in enumerate(
        [(1.9, "Cancelled"), (None, "Cancelled"), (None, "Approved"), ("Cancelled", "")]
    ):
        taken_back = lims.change(220 + 10 * i, "S120", 120, value, status, stopped=stopped)
        assert taken_back == [FIRST, (120, 1.9, "rejected"), THIRD]
        assert lims.change(225 + 10 * i, "S120", 120, 1.9, stopped=stopped) == [FIRST, SECOND, THIRD]


def test_a_result_that_is_awaited_is_none_yet(lims):
    assert lims.change(220, "S200", 200, None) == [FIRST, SECOND, THIRD]
    assert lims.change(230, "S200", 200, 2.0) == [FIRST, SECOND, THIRD, (200, 2.0, "learned")]


def test_a_value_that_is_changed_back_during_a_stop(lims):
    assert lims.change(220, "S120", 120, 2.0) == [FIRST, (120, 2.0, "learned"), THIRD]
    assert lims.change(230, "S120", 120, 1.9, stopped=True) == [FIRST, SECOND, THIRD]


def test_an_unknown_quality_holds_the_result_until_it_is_listed(lims):
    assert lims.change(220, "S200", 200, 2.0, "A")[-1] == (200, 2.0, "held")
    note = describe(lims.plant.stored[-1].note)
    assert "'A'" in note
    assert "`good`" in note
    lims.plant.keys["good"] = ["A", "Approved"]
    lims.plant.start(230)
    assert lims.plant.results() == [FIRST, SECOND, THIRD, (200, 2.0, "learned")]


def test_an_operators_word_outlasts_an_edit_and_a_restart(lims):
    lims.plant.act(Action("reject", lims.plant.stored[0].key))
    lims.plant.act(Action("move", lims.plant.stored[1].key, start=at(130)))
    lims.put(220, "S60", 60, 1.901)
    expected = [(60, 1.901, "rejected"), (130, 1.901, "learned"), THIRD]
    assert lims.change(221, "S120", 120, 1.901) == expected
    lims.plant.start(230)
    assert lims.plant.results() == expected


def test_a_changed_zone_or_lab_delay_doubles_nothing(lims):
    lims.plant.keys["timezone"] = "Europe/Berlin"  # each result now has the time that the one before it had
    lims.plant.sensor |= {"lab_stamp": "reported", "lab_delay": "20min"}
    lims.plant.start(220)
    assert lims.plant.results() == [FIRST, SECOND, THIRD]


@pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])
def test_under_its_id_a_sample_moves(plant, kind, stopped):
    lims = Lims(plant(kind), with_ids=True)
    assert lims.change(220, "S120", 100, 1.9, stopped=stopped) == [FIRST, (100, 1.9, "learned"), THIRD]


def test_an_older_file_does_not_undo_a_correction(plant):
    lims = Lims(plant("folder"), with_ids=False)
    lims.plant.save("later.csv", 220, "Sampled,y", f"{clock(120)},2.0")
    lims.plant.poll(220)
    lims.plant.archive()
    lims.put(210, "S120", 120, 1.9)
    lims.plant.start(230)
    assert lims.plant.results() == [FIRST, (120, 2.0, "learned"), THIRD]


@pytest.mark.parametrize(
    "start",
    [
        ":since",
        "datetime(:since, '-10 minutes')",
        "datetime(:since, '+2 hours')",
        "datetime(:since, '-3 days')",
        "datetime(:since, 'start of day')",
        "strftime('%Y-%m-%d %H:%M', :since)",
    ],
)
def test_the_row_at_the_querys_start_is_no_result(plant, start):
    site = plant("sql")
    site.keys["query"] += f" union all select 'y', {start}, 1.7, null, null, 133"
    site.start(0)
    site.insert("y", 10, 1.9, quality=0)
    for minute in range(40, 45):
        (site.poll if minute % 2 else site.start)(minute)
    assert [each[:2] for each in site.results()] == [(10, 1.9)]


def test_a_result_in_the_hour_that_comes_twice_is_held_until_its_time_is_given(plant):
    site, night = plant("sql"), 230 * 1440  # 27 October
    site.keys["timezone"] = "Europe/Berlin"
    site.insert("y", night + 90, 1.8)
    site.insert("y", night + 150, 1.9)  # 02:30
    for minute in (200, 210):
        site.start(night + minute)
        assert [each[1:] for each in site.results()] == [(1.8, "without-inputs"), (1.9, "held")]
    assert "sample time" in describe(site.stored[1].note)
    site.act(Action("move", site.stored[1].sample, start=at(night + 90)))
    site.start(night + 220)
    assert site.results() == [(night - 30, 1.8, "without-inputs"), (night + 90, 1.9, "without-inputs")]


def test_a_1_is_not_good_in_a_source_that_has_mostly_given_0(plant):
    site = plant("sql")
    for minute in range(3):
        site.insert("a", minute, 9.5, quality=0)
    site.start(5)
    site.execute("delete from rows")
    site.insert("y", 10, 1.9, quality=1)
    site.poll(40)
    assert site.results() == [(10, 1.9, "held")]


def test_a_file_whose_dates_fit_its_day_only_in_the_other_order_is_refused(plant):
    site = plant("folder")
    site.keys["date_order"] = "mdy"
    site.save("lims.csv", 90, "Sampled,y", "11/03/2024 01:00,1.9")
    site.start(100)
    assert site.results() == []
    assert 'date_order = "dmy"' in site.connection.health.problems["lims.csv"].detail
    site.keys["date_order"] = "dmy"
    site.start(110)
    assert [each[:2] for each in site.results()] == [(60, 1.9)]


def test_a_corrected_date_order_takes_back_what_was_misread(plant):
    site, later = plant("folder"), 20 * 1440
    site.keys["date_order"] = "mdy"
    site.save("lims.csv", later, "Sampled,y", "01/03/2024 01:00,1.8", "03/03/2024 01:00,1.9", "11/03/2024 01:00,2.0")
    site.start(later)
    site.keys["date_order"] = "dmy"
    for minute in (later + 10, later + 20):
        site.start(minute)
        counted = [each[:2] for each in site.results() if each[2] != "rejected"]
        assert counted == [(60 - 10 * 1440, 1.8), (60 - 8 * 1440, 1.9), (60, 2.0)]


HELD = [1.9, 2.0, 1.9, 1.8, 1.934, 2.1, 1.9]


@pytest.mark.parametrize("step", [5, 30])
@pytest.mark.parametrize("way", ["kept", "overwritten", "archived at each restart", "cut at random", "out of order"])
def test_a_historians_exports_give_each_held_result_once(plant, step, way):
    site, chance = plant("folder"), random.Random(step)
    rows = [(minute, f"{clock(minute)},{9 + minute % 7 / 10},{HELD[minute // 120]}") for minute in range(0, 840, step)]
    site.start(0)
    files = []
    while rows:
        count = chance.randint(1, 9) if way == "cut at random" else 30 // step
        files, rows = [*files, rows[:count]], rows[count:]
    saved = [file[-1][0] + 1 for file in files]
    if way == "out of order":
        for i in range(3, len(files) - 2, 4):
            files[i : i + 3] = reversed(files[i : i + 3])
    for i, (file, minute) in enumerate(zip(files, saved, strict=True)):
        restarts = i % 5 == 4
        if restarts and way == "archived at each restart":
            site.archive()
        site.save("now.csv" if way == "overwritten" else f"{i}.csv", minute, "time,a,y", *(line for _, line in file))
        (site.start if restarts else site.poll)(minute)
    site.poll(900)
    assert [each[:2] for each in site.results()] == [(120 * i, value) for i, value in enumerate(HELD)]


@pytest.mark.parametrize("head", ["Sampled,y", "time,y"])
@pytest.mark.parametrize("per_file", [1, 48])
def test_each_row_of_a_lims_export_is_a_result(plant, head, per_file):
    site = plant("folder")
    values = [2.0 if i % 13 == 5 else 1.9 for i in range(48)]
    site.start(0)
    for first in range(0, 48, per_file):
        lines = [f"{clock(30 * i)},{values[i]}" for i in range(first, first + per_file)]
        site.save(f"{first}.csv", 30 * (first + per_file), head, *lines)
        site.poll(30 * (first + per_file))
    assert [each[:2] for each in site.results()] == [(30 * i, value) for i, value in enumerate(values)]


def test_the_row_that_opens_each_export_is_no_result(plant):
    site = plant("folder")
    site.start(0)
    for minute in range(0, 600, 60):
        lines = [f"a,{clock(minute + k)},9.{k}" for k in range(0, 60, 10)]
        lines += [f"y,{clock(minute)},{HELD[max(minute - 20, 0) // 120]}"]
        lines += [f"y,{clock(minute + 20)},{HELD[minute // 120]}"] * (minute % 120 == 0 < minute)
        if minute == 300:
            site.archive()
        site.save(f"{minute}.csv", minute + 60, "Tagname,DateTime,Value", *lines)
        (site.start if minute == 300 else site.poll)(minute + 60)
    assert [each[:2] for each in site.results()] == [(0, 1.9), (140, 2.0), (260, 1.9), (380, 1.8), (500, 1.934)]


def test_ids_that_start_again_each_day_lose_no_result(plant):
    site = plant("folder")
    site.start(0)
    expected = [(1440 * day + 60 * i, 1.9 + day / 100 + i / 1000) for day in range(3) for i in (1, 2)]
    for day in range(3):
        lines = [f"{i},{clock(minute)},{value}" for i, (minute, value) in enumerate(expected[2 * day :][:2], 1)]
        site.save(f"{day}.csv", 1440 * day + 200, "Sample ID,Sampled,y", *lines)
        site.poll(1440 * day + 200)
    assert [each[:2] for each in site.results()] == expected


def test_a_whole_export_is_saved_again_with_corrected_times(plant):
    lims = Lims(plant("folder"), with_ids=True)
    for sample, (minute, value, _) in list(lims.rows.items()):
        lims.put(220, sample, minute - 10, value)
    lims.plant.poll(220)
    assert [each[:2] for each in lims.plant.results()] == [(50, 1.9), (110, 1.9), (170, 2.1)]


def test_a_historians_copy_of_the_lims_results_adds_none(plant):
    site = plant("folder")
    site.start(0)
    for i, value in enumerate(HELD):
        minute = 120 * i
        site.save(f"lims{i}.csv", minute + 30, "Sampled,Reported,y", f"{clock(minute)},{clock(minute + 30)},{value}")
        held = [f"{clock(minute + 30 + k)},9.5,{value}" for k in range(0, 60, 5)]
        site.save(f"historian{i}.csv", minute + 90, "time,a,y", *held)
        site.poll(minute + 90)
    assert [each[:2] for each in site.results()] == [(120 * i, value) for i, value in enumerate(HELD)]


@pytest.mark.parametrize("ids", [1000, 8], ids=["rising", "wrapping"])
def test_heats_through_restarts_and_a_stop(plant, kind, ids):
    site = plant(kind, ("a", "y", "heat", "of_heat"), heat="heat", lab_heat="of_heat", model="linear")

    def blow(i):
        for tag, value in (("a", 9 + i / 10), ("heat", 100 + i % ids)):
            site.insert(tag, 40 * i, value)
        site.save(f"heat{i}.csv", 40 * i, "time,a,heat", f"{clock(40 * i)},{9 + i / 10},{100 + i % ids}")

    def measure(i):
        site.insert("y", 40 * i + 20, 1.9 + i % 2 / 100, heat=100 + i % ids)
        line = f"{clock(40 * i + 20)},{100 + i % ids},{1.9 + i % 2 / 100}"
        site.save(f"lab{i}.csv", 40 * i + 30, "Sampled,of_heat,y", line)

    site.start(0)
    missed = range(12, 16)
    for i in range(1, 25):
        blow(i)
        if i not in missed:
            (site.start if i % 8 == 0 else site.poll)(40 * i + 1)
        measure(i)
        if i not in missed:
            site.poll(40 * i + 30)
        if i + 1 in missed:
            site.stop()
    for minute in (1000, 1001, 1002):
        site.start(minute)
    assert [(each.heat, each.value) for each in site.stored] == [
        (str(100 + i % ids), 1.9 + i % 2 / 100) for i in range(1, 25)
    ]
    assert [(each.state, each.is_paired) for each in site.stored] == [("learned", True)] * 24
    assert [(each.time - at(0)) // 60_000 // 40 for each in site.forecasts if each.heat] == [
        i for i in range(1, 25) if i not in missed
    ]
