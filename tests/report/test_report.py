import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from tagcast.arrays import reason_rows
from tagcast.errors import UserError
from tagcast.events import Record, Series
from tagcast.replay import Job, backtest, run_jobs
from tagcast.replay.sampling import with_sampling
from tagcast.report import write_report
from tagcast.report.findings.verdict import HEADLINES, judge
from tagcast.times import HOUR, parse_time
from tests.page.site import ADVICE
from tests.support.browser import browser, drag_across, drawn, open_tab  # noqa: F401
from tests.support.plant import at, changed, make_config, make_record, run, tagcast

MARKUP = "</script><img src=x onerror=alert(1)>"
RECORD = make_record()


@pytest.fixture
def report(tmp_path, open_tab):  # noqa: F811
    def opened(backtests, record, zone=None, files=(), **settings):
        write_report(backtests, record, tmp_path / "report.html", zone, files)
        tab = open_tab((tmp_path / "report.html").as_uri(), offline=True, timezone_id="Asia/Tokyo", **settings)
        tab.wait_for_selector(".trend .main-svg")
        return tab

    return opened


def test_a_report_has_its_verdict_charts_tables_and_problems(report):
    record = changed(changed(RECORD, "y", 60, 500.0), "b", slice(700, 705), np.nan)
    record.notes.append("Left out the column `row`.")
    result = run(record)
    tab, score = report([result], record), result.score()
    expect(tab.locator(".verdict")).to_contain_text(HEADLINES["inputs-help"])
    expect(tab.locator(".verdict")).to_contain_text(judge(result.results).sentence)
    expect(tab.locator(".verdict")).to_contain_text("1 of 90 lab results were set aside")
    assert drawn(tab, ".trend", 1)[0][5:] == result.columns()["time"][5:].tolist()  # from the first result on
    np.testing.assert_allclose(drawn(tab, ".trend", 1)[1], result.columns()["value"], rtol=1e-6)
    assert tab.evaluate("document.querySelector('.trend').layout.yaxis.range")[1] < 60  # in spite of the typo
    expect(tab.locator(".pairs .point")).to_have_count(score.samples)
    expect(tab.locator(".errors .js-line, .coverage .js-line")).to_have_count(4)
    expect(tab.locator(".inputs tbody tr").first).to_have_text(re.compile(r"1\s+a\s+\d+%\s+\+(1\.9|2\.0)\d\s+per"))
    expect(tab.locator(".members tbody tr").last).to_have_text(
        re.compile(rf"last-lab\s*0%\s+{score.last_lab_error:.2f}\s+100%")
    )
    expect(tab.locator(".problems")).to_contain_text(
        re.compile(r"b\s*bad quality once.*0.6%\s*\d+\s*2024-03-11 11:40 to .* 11:45", re.S)
    )
    expect(tab.locator(".problems")).to_contain_text(re.compile(r"2024-03-11 10:00\s*500\s"))
    expect(tab.locator("#notes")).to_contain_text("Left out the column")


def test_every_sensor_and_horizon_is_judged_and_names_stay_text(report):
    series = RECORD.series | {MARKUP: replace(RECORD.series["a"], description=MARKUP)}
    record = Record(series | {"y": replace(series["y"], unit=MARKUP)}, RECORD.rows, [MARKUP])
    short = Record(record.series, record.rows[:3])  # it ends before its first result
    tab = report(
        [
            backtest(MARKUP, make_config(inputs=[MARKUP, "b"], horizons=["10min"]), record),
            backtest("repeat", make_config(model="last-lab"), record),
            backtest("short", make_config(), short),
        ],
        record,
    )
    rows = tab.locator("#verdicts tbody tr")
    expect(rows).to_contain_text([MARKUP, "10min ahead", HEADLINES["labs-only"], HEADLINES["too-few"]])
    rows.last.get_by_role("link").click()
    tab.wait_for_selector("#forecast-3-1 .main-svg")
    assert tab.locator("img").count() == 0


def test_a_year_is_small_keeps_its_one_odd_minute_and_zooms_to_detail(report, tmp_path):
    times = at(np.arange(525_600))
    value, status = 50 + np.random.default_rng(0).normal(0, 0.1, len(times)), np.zeros(len(times), np.int8)
    value[262_000], status[100_000] = 58, 1
    numbers = {"value": value, "lower": value - 0.2, "upper": value + 0.2}
    block = replace(run(RECORD).forecasts[0], times=times, status=status, reasons=reason_rows(len(times)), **numbers)
    tab = report([replace(run(RECORD), forecasts=[block])], Record(RECORD.series, times))
    assert (tmp_path / "report.html").stat().st_size < 10e6
    whole = drawn(tab, ".trend", 1)[0]
    assert len(whole) < 3000
    assert {at(262_000), at(100_000)} < set(whole)
    drag_across(tab, tab.locator(".trend"), 0.48, 0.52)
    expect(tab.get_by_role("button", name="Show all")).to_be_visible()
    near = drawn(tab, ".trend", 1)[0]
    assert at(245_000) < near[0] < at(262_000) < near[-1] < at(280_000)
    assert np.diff(near).mean() < np.diff(whole).mean() / 5
    tab.get_by_role("button", name="Show all").click()
    assert drawn(tab, ".trend", 1)[0] == whole


def test_an_instrument_has_one_line_and_its_episodes_are_on_the_trend(report):
    odd = "flow; " + "very_long_" * 20
    record = Record(RECORD.series | {odd: RECORD.series["a"]}, RECORD.rows)
    for row in range(400, 880, 16):
        record = changed(record, odd, slice(row, row + 2), np.nan)
    tab = report([run(record, inputs=[odd, "b"])], record)
    expect(tab.locator(".faults tbody tr", has_text=odd)).to_contain_text("bad quality 30 times")
    expect(tab.locator("#to-mend li")).to_have_text([re.compile(f"{odd}: faulty for 6.7% of the period")])
    assert tab.evaluate("[...document.querySelectorAll('.scroll')].every((box) => box.scrollWidth <= box.clientWidth)")
    tab.evaluate("Plotly.Fx.hover(document.querySelector('.trend'), [{ curveNumber: 1, pointNumber: 417 }])")
    expect(tab.locator(".trend .hovertext")).to_contain_text(f"{odd}, 2024-03-11 06:56 to 2024-03-11 06:58")


def test_advice_and_outages_are_reported_in_plant_time(report):
    record = changed(RECORD, "a", slice(600, 610), np.nan)
    for tag in "abcd":
        record = changed(record, tag, slice(700, 800), None)
    record = Record(record.series, record.series["a"].times)
    tab = report([run(record, advice=ADVICE)], record, "Asia/Shanghai", [Path("exports/march.csv")])
    expect(tab.locator("header")).to_contain_text("2024-03-11 08:00 to 2024-03-11 22:59, from march.csv.")
    expect(tab.locator("header")).to_contain_text("Asia/Shanghai")
    assert drawn(tab, ".trend", -1)[0][0] == at(0)
    expect(tab.locator(".trend .xtick").first).to_have_text("08:002024-03-11")
    expect(tab.locator(".outages li")).to_have_text("2024-03-11 19:39 to 2024-03-11 21:20, 101min")
    expect(tab.locator(".verdict")).to_contain_text("no data for 101min")
    expect(tab.locator(".advice")).to_contain_text("The target is 50")
    expect(tab.locator(".advice")).to_contain_text("2024-03-11 18:00 to 2024-03-11 18:10")
    drag_across(tab, tab.locator(".advice .chart"), 0.4, 0.5)
    expect(tab.locator(".advice").get_by_role("button", name="Show all")).to_be_visible()
    assert np.ptp(drawn(tab, ".advice .chart", 0)[0]) < 2 * HOUR


def test_on_paper_every_chart_is_whole_and_dark_on_white(report):
    tab = report([run(RECORD, horizons=["10min"], advice=ADVICE)], RECORD, color_scheme="dark")
    look = """() => [...document.querySelectorAll('.trend, .chart')].map(
        (chart) => [chart.querySelector('.main-svg').getBoundingClientRect().right, chart.layout.font.color])"""
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    edges, colours = zip(*tab.evaluate(look), strict=True)
    assert max(edges) <= tab.locator("main").bounding_box()["x"] + 186 / 25.4 * 96  # A4 less its margins
    assert set(colours) == {"#565f68"}
    overlaps = """() => [...document.querySelectorAll('.xaxislayer-above')].flatMap((axis) => {
        const boxes = [...axis.querySelectorAll('.xtick')].map((tick) => tick.getBoundingClientRect());
        return boxes.slice(1).filter((box, place) => box.left < boxes[place].right); })"""
    assert tab.evaluate(overlaps) == []
    tab.evaluate("dispatchEvent(new Event('afterprint'))")
    assert {colour for _, colour in tab.evaluate(look)} == {"#a2aab2"}
    drag_across(tab, tab.locator(".trend").first, 0.4, 0.6)
    expect(tab.get_by_role("button", name="Show all")).to_be_visible()


def test_the_first_page_fits_one_sheet_with_many_sensors_and_long_names(report):
    record = RECORD
    for tag in "abcd":
        record = changed(record, tag, slice(200 + ord(tag) % 4 * 15, None, 60), np.nan)
    result = run(record, spec=[49, 51])
    result = with_sampling([result], [Job("y", result.config, record, {})], run_jobs)[0]
    tab = report([replace(result, name=f"{place} " + "quality " * 30) for place in range(7)], record)
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(tab.locator(".decision").first).to_contain_text(
        re.compile(r"worth running.*foresaw.*Estimate.*:\s+a ", re.S)
    )
    expect(tab.locator("#first-page")).to_contain_text(re.compile(r"other 2:\s+2 worth running"))
    box = tab.locator("#first-page").bounding_box()
    assert box["y"] + box["height"] < (279 - 24) / 25.4 * 96  # Letter, which is shorter than A4, less its margins


def test_a_far_limit_and_the_repeated_hour_leave_the_trend_readable(report):
    shift = parse_time("2024-10-26T18:00:00Z") - at(0)
    series = {tag: replace(each, times=each.times + shift) for tag, each in RECORD.series.items()}
    record = Record(series, RECORD.rows + shift)
    tab = report([run(record, spec=[45, 500])], record, "Europe/Berlin")
    low, high = tab.evaluate("document.querySelector('.trend').layout.yaxis.range")
    assert 40 < low < 45 < high < 60
    expect(tab.locator(".trend .annotation")).to_have_text("↑ Spec limit 500")
    assert (np.diff(drawn(tab, ".trend", 1)[0][5:]) > 0).all()
    drag_across(tab, tab.locator(".trend"), 0.2, 0.7)
    expect(tab.locator(".trend .xtick", has_text="02:00")).to_have_count(2)


def test_heats_without_times_are_named_by_their_ids_and_by_no_date(tmp_path, open_tab):  # noqa: F811
    x = np.random.default_rng(0).normal(size=80)
    y = np.where(np.arange(80) == 60, 900, 50 + 2 * x + 0.1 * np.sin(np.arange(80)))
    rows = "".join(f"H{place},{x[place]:.3f},{y[place]:.3f}\n" for place in range(80))
    (tmp_path / "heats.csv").write_text(f"heat,x,y\n{rows}")
    options = ["--target", "y", "--heat", "heat", "--model", "linear", "--spec", "48:52", "--report", "r.html"]
    done = tagcast("replay", "heats.csv", *options, cwd=tmp_path)
    assert "Inputs (1): x\n" in done.stderr
    tab = open_tab((tmp_path / "r.html").as_uri(), viewport={"width": 1366, "height": 5000})
    expect(tab.locator(".set-aside tbody tr")).to_have_text(re.compile(r"heat H60\s*900"))
    tab.wait_for_selector(".trend .main-svg")
    tab.evaluate("Plotly.Fx.hover(document.querySelector('.trend'), [{ curveNumber: 1, pointNumber: 40 }])")
    expect(tab.locator(".trend .hovertext")).to_contain_text("heat H40")
    assert not re.search(r"\d{4}-\d\d-\d\d", tab.inner_text("main") + done.stdout + done.stderr)


def test_beating_a_noisy_lab_by_averaging_is_called_that(tmp_path):
    record = make_record(3000)
    lab = record.series["y"].times
    record.series["y"] = Series(lab, np.random.default_rng(1).normal(50, 1, len(lab)))
    write_report([run(record)], record, tmp_path / "report.html")
    assert f'"headline">{HEADLINES["labs-only"]}' in (tmp_path / "report.html").read_text("utf-8")


def test_the_command_reports_on_heats(tmp_path):
    rows = "".join(f"2024-03-11T{hour:02}:00:00Z,H{hour},{hour % 5},{2 * (hour % 5) + 1}\n" for hour in range(24))
    (tmp_path / "heats.csv").write_text(f"time,heat,x,y\n{rows}")
    options = ["--target", "y", "--heat", "heat", "--lab-delay", "30min", "--model", "linear", "--report", "r.html"]
    done = tagcast("replay", "heats.csv", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "22 lab results could be compared with a forecast" in (tmp_path / "r.html").read_text("utf-8")


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(UserError, match=r"cannot write .*missing"):
        write_report([run(RECORD)], RECORD, tmp_path / "missing" / "report.html")
