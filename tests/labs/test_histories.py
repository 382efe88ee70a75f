"""Random histories of a lab, by every way in, against a small reference.

`HISTORIES=2000 pytest tests/labs/test_histories.py` runs it at length.
"""

import os
import random
from dataclasses import dataclass, field, replace
from itertools import pairwise

import pytest

from tagcast.events import Action, Sample
from tagcast.times import HOUR, MINUTE
from tagcast.wording.refusals import ActionRefused
from tests.support.lab_site import SENSORS, LabSite

HISTORIES, FIRST = int(os.environ.get("HISTORIES", "12")), int(os.environ.get("FIRST_HISTORY", "0"))
STEPS = 40
VALUES = (1.8, 1.9, 2.0, 2.1)  # few, so that results often equal their neighbours
KINDS = [
    (way, ids, heats)
    for way in ("sql", "folder", "broker")
    for ids, heats in ((False, False), (way != "broker", False), (False, True))
]


@dataclass
class Known:
    """The reference: one true sample, with the last word on each of its facts."""

    time: int | None = None  # as it was read when the lab first gave it, or moved it
    stamp: int | None = None
    value: float | None = None
    cancelled: bool = False
    entered: float | None = None
    moved_to: int | None = None
    rejected: bool = False
    accepted: float | None = None
    paused_in: set = field(default_factory=set)

    def hear(self, stamp, time, value, status, paused):
        is_new = self.result_value is None
        self.cancelled = status != "Approved" or value is None
        self.value = self.value if self.cancelled else value
        if stamp != self.stamp or is_new:
            self.stamp, self.time = stamp, time
        if is_new and self.value is not None:
            self.paused_in = set(paused)

    def correct(self, value, time):
        self.entered, self.moved_to = value or self.entered, time or self.moved_to
        self.rejected, self.paused_in = False, set()

    def decide(self, accept):
        self.rejected, self.accepted, self.paused_in = not accept, self.result_value if accept else None, set()

    @property
    def result_value(self):
        return self.entered or self.value

    def result(self, sensor, excluded):
        time = self.moved_to or self.time
        is_accepted = self.accepted == self.result_value
        if self.rejected or (self.cancelled and not self.entered and not is_accepted):
            return time, self.result_value, "rejected"
        if excluded and excluded[0] <= time <= excluded[1]:
            return time, self.result_value, "excluded"
        return time, self.result_value, "paused" if sensor in self.paused_in else "learned"


class History:
    """Does random things to a site, and the same to the reference."""

    def __init__(self, site, seed):
        self.site, self.random = site, random.Random(seed)
        self.rows, self.known, self.heat_starts = [], [], []  # each by the sample's number
        self.sent, self.exports, self.paused, self.excluded = {}, [], set(), None
        self.times = set()  # that the rows have been read as
        site.wait(180)

    def step(self):
        steps = [
            *[self.take_sample, self.poll] * 4,
            *[self.edit, self.decide, self.correct] * 2,
            self.cancel,
            self.move,
        ]
        steps += [self.enter_first, self.pause, self.exclude, self.restart, self.reconfigure, self.bring, self.repeat]
        step = self.random.choice(steps)
        print(step.__name__, self.site.settings, self.rows)  # shown if it fails
        step()
        for sensor in SENSORS:
            expected = sorted(each.result(sensor, self.excluded) for each in self.known if each.result_value)
            assert sorted((each.sampled, each.value, each.state) for each in self.site.results(sensor)) == expected

    # The lab

    def take_sample(self):
        if len(self.rows) < 16:  # more would have the sensors judge results by their band
            number = len(self.rows)
            heat = f"H{number % 6}" if self.site.heats else None
            self.site.wait(10, heat)
            self.heat_starts.append(self.site.time - self.site.time % MINUTE)
            self.site.wait(20)
            value = self.random.choice([*VALUES, None] if self.site.way != "broker" else VALUES)
            self.rows.append([f"S{10000 + number}", heat, self.heat_starts[-1] + 10 * MINUTE, value, "Approved"])
            self.known.append(Known())

    def edit(self):
        for row in self.some(self.rows):
            row[3:] = self.random.choice(VALUES), "Approved"

    def cancel(self):
        for row in self.some(self.rows) if self.site.way != "broker" else ():
            row[3:] = self.random.choice([(row[3], "Cancelled"), (None, "Cancelled"), (None, "Approved")])

    def move(self):
        for row in self.some(self.rows) if self.site.ids else ():
            row[2] -= 3 * MINUTE

    # The ways in

    def poll(self):
        site = self.site
        if site.way == "broker":
            news = [row for row in self.rows if self.sent.get(row[2], [None])[-1] != row[3]]
            self.random.shuffle(news)
            site.send([Sample("y", row[2], row[3], heat=row[1]) for row in news])
            for row in news:
                self.sent.setdefault(row[2], []).append(row[3])
        else:
            site.set_table(self.random.sample(self.rows, len(self.rows)))
            self.save_in_pieces()
            site.poll()
        for number, (row, known) in enumerate(zip(self.rows, self.known, strict=True)):
            known.hear(row[2], self.sample_time(number), *row[3:], self.paused)
            self.times.add(self.sample_time(number))

    def save_in_pieces(self):
        """The files overlap, and old ones may stay."""
        rows = self.rows if self.site.way == "folder" else []
        cuts = sorted({0, len(rows), *(self.random.randint(0, len(rows)) for _ in range(2))})
        pieces = [rows[max(start - 1, 0) : end] for start, end in pairwise(cuts)]
        for name, piece in zip(self.random.sample(range(5), 3), self.random.sample(pieces, len(pieces)), strict=False):
            self.site.save_export(f"drop/{name}.csv", piece)

    def bring(self):
        """Imports the lab's table, and starts."""
        if any(row[3] and row[4] == "Approved" for row in self.rows):
            self.exports.append(self.site.save_export(f"export{len(self.exports)}.csv", self.rows))
            self.site.import_export(self.exports[-1])
            self.poll()

    def repeat(self):
        """Old news: an export that was imported before, and a retained message that a correction has overtaken."""
        for path in self.some(self.exports):
            self.site.import_export(path)
        for row in self.some([row for row in self.rows if row[2] in self.sent]):
            self.site.send([Sample("y", row[2], self.random.choice(self.sent[row[2]]), "initial", row[1])])

    def restart(self):
        self.site.restart()

    def reconfigure(self):
        self.poll()
        zones = ["UTC", "Etc/GMT-1"] if self.site.way != "broker" and not self.site.heats else ["UTC"]
        delays = [5, 10] if self.site.heats else [30, 40, 60]
        self.site.restart(timezone=self.random.choice(zones), lab_delay=self.random.choice(delays))
        self.random.choice([self.poll, self.bring])()

    def sample_time(self, number):
        if self.site.heats:
            return self.heat_starts[number]
        settings = self.site.settings
        delay = settings["lab_delay"] * MINUTE * (settings["lab_stamp"] == "reported")
        return self.rows[number][2] - delay - HOUR * (settings["timezone"] != "UTC")

    # The operators

    def enter_first(self):
        """Types a result in before the lab sends it."""
        self.poll()
        count = len(self.rows)
        self.take_sample()
        if len(self.rows) == count or self.is_taken(self.sample_time(count)):
            return
        known, value, time = self.known[count], self.random.choice(VALUES), self.sample_time(count)
        if self.rows[count][3] is None:
            self.poll()  # the row is there already, and awaits its value
        self.act(Action("enter-another", self.rows[count][1], value, time, based_on=0))
        known.correct(value, time)
        known.paused_in = set(self.paused)
        self.poll()

    def correct(self):
        for known, result in self.some(self.shown()):
            value = self.random.choice([None, *VALUES])
            time = None if self.site.heats or self.random.random() < 0.5 else result.sampled - 7 * MINUTE
            if (value or time) and not self.is_taken(time):
                self.act(Action("correct", result.sample, value, time, based_on=result.revision))
                known.correct(None if time and value == result.value else value, time)
                if value not in (None, result.value):
                    with pytest.raises(ActionRefused, match="changed meanwhile"):
                        self.act(Action("reject", result.sample, based_on=result.revision))

    def decide(self):
        for known, result in self.some(self.shown()):
            accept = self.random.random() < 0.5 and not self.is_excluded(result.sampled)
            self.act(Action("accept" if accept else "reject", result.sample, based_on=result.revision))
            known.decide(accept)

    def pause(self):
        sensor = self.random.choice(SENSORS)
        self.site.act(Action("resume" if sensor in self.paused else "pause"), sensor)
        self.paused ^= {sensor}

    def exclude(self):
        if self.excluded:
            for known in self.known:
                if known.result_value and known.result(SENSORS[0], self.excluded)[2] == "excluded":
                    known.paused_in = set()
            self.act(Action("include", start=self.excluded[0], end=self.excluded[1]))
            self.excluded = None
        else:
            self.excluded = self.site.time - 2 * HOUR, self.site.time - HOUR
            self.act(Action("exclude", start=self.excluded[0], end=self.excluded[1]))

    def act(self, action):
        self.site.act(action, self.random.choice(SENSORS))

    def shown(self):
        """Each result with its true sample, where its time tells which that is."""
        results = self.site.results()
        times = [each.sampled for each in results]
        alone = {each.sampled: replace(each) for each in results if times.count(each.sampled) == 1}
        counted = (known for known in self.known if known.result_value)
        return [(known, alone[time]) for known in counted if (time := known.moved_to or known.time) in alone]

    def is_taken(self, time):
        """Whether a sample has that time, or had it under other settings. No one could tell a second one from it."""
        return time is not None and time in self.times | {known.moved_to for known in self.known}

    def is_excluded(self, time):
        return bool(self.excluded) and self.excluded[0] <= time <= self.excluded[1]

    def some(self, things):
        return self.random.sample(things, min(len(things), 1))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + HISTORIES))
def test_the_results_always_equal_those_of_the_reference(tmp_path, seed):
    way, ids, heats = KINDS[seed % len(KINDS)]
    lab_stamp = "reported" if seed % 2 else "sampled"
    with LabSite(tmp_path, way, ids, heats, lab_stamp=lab_stamp, lab_delay=10 if heats else 30) as site:
        history = History(site, seed)
        for _ in range(STEPS):
            history.step()
