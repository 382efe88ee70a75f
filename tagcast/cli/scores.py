"""What a replay prints: what was read, the scores, and for each sensor its verdict, statuses and gains."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from tagcast.cli.common import say
from tagcast.config import SensorConfig
from tagcast.events import STATUSES, Record
from tagcast.reasons.insight import GainNote
from tagcast.replay import Backtest, Comparison
from tagcast.report.findings.off_spec import foresight
from tagcast.report.findings.ranking import acting_inputs, main_drivers, merit
from tagcast.report.findings.sampling import SHARES, sampling_sentence
from tagcast.report.findings.verdict import Verdict, judge
from tagcast.report.findings.worth import estimate_worth, priced_per, worth_sentence
from tagcast.report.trends.episodes import find_episodes, group_episodes, input_outages, with_inputs_lost
from tagcast.streamer import GradeGains, InputGain
from tagcast.times import format_duration, format_time
from tagcast.wording import describe
from tagcast.wording.insight import rough_duration

_LISTED = 12  # sensors that are described in full, and names in a list
_RANKED = 8  # inputs that get a line each
_LEAST_WEIGHT = 0.005  # which would be shown as 0%


def say_what_was_read(record: Record, sensors: Sequence[SensorConfig]) -> None:
    if record.time_source == "row-order":
        say(f"Read {len(record.rows):,} rows.")
    elif len(record.rows):
        say(f"Read {len(record.rows):,} rows, {format_time(record.rows[0])} to {format_time(record.rows[-1])}.")
    labs = list(dict.fromkeys(each.lab for each in sensors))
    labels = list(dict.fromkeys(tag for each in sensors for tag in each.label_tags if tag in record.series))
    others = {*labels, *(tag for each in sensors for tag in each.lab_tags)}
    used = {tag for each in sensors for tag in each.inputs}
    inputs = [name for name in record.series if name in used or name not in others]
    say(f"Inputs ({len(inputs)}): {_listed(inputs, 40) or 'none'}")
    if labels:
        say(f"Ids of heats or grades: {_listed(labels)}")
    say("Labs: " + _listed([f"{lab} ({len(record.series[lab].times):,} results)" for lab in labs]))
    for note in record.notes:
        say(note)


def print_scores(backtests: Sequence[Backtest], record: Record) -> None:
    """The best sensor first. Past the first few, each gets only its verdict and what contradicts the config."""
    judged = [(each, {h: judge(each.results, h) for h in each.config.all_horizons}) for each in backtests]
    judged.sort(key=lambda pair: merit(pair[1][0]))
    console = _console()
    console.print(_score_table(judged))
    for place, (each, by_horizon) in enumerate(judged):
        lines = [*_verdicts(by_horizon), *_disagreements(each)]
        if place < _LISTED:
            lines += [*_statuses(each, record), *_models(each)]
        lines += _worth(each, by_horizon[0], record)
        if each.sampling is not None:
            lines.append(sampling_sentence(each.sampling))
        console.print(f"{each.name}: " + "\n  ".join(lines), soft_wrap=True)
    if any(each.stages for each in backtests):
        console.print(_stage_table([each for each, _ in judged]))
    if any(each.sampling for each in backtests):
        console.print(_sampling_table([each for each, _ in judged]))


def _score_table(judged: Sequence[tuple[Backtest, dict[int, Verdict]]]) -> Table:
    """Several sensors get two more columns, to choose among them by."""
    several = len(judged) > 1
    table = _table("sensor", "horizon", "samples", "error", "labs alone", "last lab's error", "coverage")
    if several:
        table.add_column("inputs help", justify="right", no_wrap=True)
        table.add_column("main drivers", overflow="fold")
    for each, by_horizon in judged:
        for horizon, verdict in by_horizon.items():
            score = verdict.score
            errors = map(_number, (score.error, verdict.labs_only_error, score.last_lab_error))
            cells = [each.name, format_duration(horizon), f"{score.samples:,}", *errors, _number(score.coverage, ".0%")]
            if several:
                drivers = [] if horizon else main_drivers(each.gains)
                cells += [verdict.help_text, ", ".join(driver.tag for driver in drivers)]
            table.add_row(*cells)
    return table


def _stage_table(backtests: Sequence[Backtest]) -> Table:
    table = _table("sensor", "stage of the batch", "batches", "error", "band", "coverage")
    for backtest in backtests:
        for each in backtest.stages:
            numbers = _number(each.error), f"+/-{_number(each.half_width)}", _number(each.coverage, ".0%")
            table.add_row(backtest.name, f"from {rough_duration(each.start)}", f"{each.samples:,}", *numbers)
    return table


def _sampling_table(backtests: Sequence[Backtest]) -> Table:
    table = _table("sensor", "samples kept", "every", "error", "change", "95% range", "coverage")
    for backtest in backtests:
        for each in backtest.sampling or ():
            change = (_number(each.change.share, "+.0%"), each.change.range_text) if each.one_in > 1 else ("", "")
            kept = SHARES[each.one_in], rough_duration(each.every)
            table.add_row(backtest.name, *kept, _number(each.error), *change, _number(each.coverage, ".0%"))
    return table


def print_comparisons(comparisons: Sequence[Comparison]) -> None:
    console = _console()
    for comparison in comparisons:
        ahead = f", {format_duration(comparison.horizon)} ahead" if comparison.horizon else ""
        first = comparison.candidates[0].name
        title = f"{comparison.lab}{ahead}: on the same {comparison.samples:,} lab results, against {first}"
        table = _table("", "error", "coverage", "difference", "95% range", "")
        for each in comparison.candidates:
            change = each.difference
            cells = (_number(change.share, "+.1%"), change.range_text, change.words) if change else ()
            table.add_row(each.name, _number(each.score.error), _number(each.score.coverage, ".0%"), *cells)
        console.print(title, soft_wrap=True)
        console.print(table)
        for each in comparison.candidates:
            more = each.own_samples - comparison.samples
            if more:
                console.print(f"{each.name} forecast {more:,} more results, which do not count here.", soft_wrap=True)


def _verdicts(by_horizon: dict[int, Verdict]) -> Iterator[str]:
    for horizon, verdict in by_horizon.items():
        if horizon:
            yield f"{format_duration(horizon)} ahead: {verdict.headline}."
        else:
            yield f"{verdict.headline}. {verdict.sentence}"


def _worth(backtest: Backtest, verdict: Verdict, record: Record) -> Iterator[str]:
    config = backtest.config
    worth = config.spec and estimate_worth(backtest.results, verdict, config.spec, backtest.gains, backtest.prices)
    if config.spec and worth:
        yield foresight(backtest.results, 0, config.spec, dated=record.time_source != "row-order").sentence
        yield worth_sentence(worth, record.series[config.lab].unit, priced_per(config))


def _disagreements(backtest: Backtest) -> Iterator[str]:
    yield from (f"Advice is withheld: {describe(each.objection)}." for each in backtest.moves if each.objection)
    for grade in backtest.gains:
        for each in grade.inputs:
            if each.disagreements:
                yield f"The data disagrees{_for(grade)}: {describe(each.disagreements)}."


def _statuses(backtest: Backtest, record: Record) -> Iterator[str]:
    columns = backtest.statuses()
    episodes = find_episodes(columns)
    ticks = len(columns["time"])
    if ticks:
        counts = np.bincount(columns["status"], minlength=len(STATUSES)).tolist()
        shares = [f"{count:,} {status}" for status, count in zip(STATUSES, counts, strict=True) if count]
        yield f"status of {ticks:,} forecasts: {', '.join(shares)}"
    causes = group_episodes(episodes)
    if causes:
        yield "not good: " + _listed([f"{each[0].words} ({sum(e.ticks for e in each):,})" for each in causes], 4)
    outages = with_inputs_lost(input_outages(record, [backtest.config]), episodes)
    periods = [
        f"{rough_duration(end - start)} from {format_time(start)}"
        for start, end in sorted(outages, key=lambda period: period[0] - period[1])
    ]
    if periods and record.time_source != "row-order":
        yield f"outages, with the inputs missing: {_listed(periods, 3)}"
    aside = Counter(f"labs {result.state}" for result in backtest.results if result.state != "learned")
    aside += Counter(backtest.counts)
    if aside:
        yield "set aside: " + ", ".join(f"{count:,} {what}" for what, count in aside.items())


def _models(backtest: Backtest) -> Iterator[str]:
    members = sorted(backtest.summary.members, key=lambda each: -each.weight)
    weights = [f"{each.name} {each.weight:.0%}" for each in members if each.weight >= _LEAST_WEIGHT]
    if weights:
        yield f"weights: {_listed(weights, 5)}"
    for grade in backtest.gains[:_LISTED]:
        clear = acting_inputs(grade)
        if grade.inputs:
            yield f"influence{_for(grade)}:"
        yield from (f"  {_gain(each)}" for each in clear[:_RANKED])
        weaker = [each.tag for each in clear[_RANKED:]]
        if weaker:
            yield f"  weaker: {_listed(weaker)}"
        for code in (GainNote.NO_CLEAR_EFFECT, GainNote.NEVER_MOVED, GainNote.TOO_FEW_RESULTS):
            alike = [each for each in grade.inputs if each.notes and each.notes[0].code is code]
            if alike:
                yield f"  {_listed([each.tag for each in alike])}: {describe(alike[0].notes)}"
        if grade.rules:
            yield f"rules{_for(grade)}:"
            yield from (f"  {rule}" for rule in grade.rules)
    if backtest.suggestion:
        yield backtest.suggestion.sentence


def _gain(each: InputGain) -> str:
    facts = []
    if each.gain is not None:
        facts.append(f"gain {each.gain:+.3g} ({each.gain_low:+.3g} to {each.gain_high:+.3g})")
    if each.dead_time is not None:
        facts.append(f"dead time {format_duration(each.dead_time)}")
    return f"{each.tag} {each.influence:.0%}: {', '.join([*facts, *map(describe, each.notes)])}"


def _for(grade: GradeGains) -> str:
    return f" for grade {grade.grade} ({grade.results:,} results)" if grade.grade else ""


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for title in others:
        table.add_column(title, justify="right" if title else "left", no_wrap=True)
    return table


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # a log keeps each row on one line
    return console


def _number(number: float, style: str = ".4g") -> str:
    return format(number, style) if math.isfinite(number) else "-"


def _listed(items: Sequence[str], most: int = _LISTED) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
