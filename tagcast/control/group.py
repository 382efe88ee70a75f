"""One advice for each setpoint, from the outlooks of all the sensors that share it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tagcast.arrays import BAD, GOOD, Floats, Mask, ReasonRows, Times, reason_rows
from tagcast.config import SensorConfig, Tag
from tagcast.config.setpoints import setpoints_of
from tagcast.control.block import AdviceBlock
from tagcast.control.moves import place
from tagcast.control.outlook import Edge, Outlook
from tagcast.control.remarks import remarks
from tagcast.control.solver import Problem, solve
from tagcast.reasons import Reason
from tagcast.reasons.advice import AdviceCause, Objection
from tagcast.times import NEVER

_TICKS_AT_ONCE = 4096  # which bounds the memory


class AdviceGroup:
    """Solves for sensors that share setpoints, or for one alone. Live runs and replays both advise through it.

    Whenever one of the sensors ticks, all of them get advice, from the newest outlook of each.
    """

    def __init__(self, sensors: Mapping[str, SensorConfig], tags: Mapping[str, Tag]) -> None:
        self.sensors = dict(sensors)
        self._setpoints = list(setpoints_of(sensors).values())
        self._tags = [each.tag for each in self._setpoints]
        self._columns = [np.array([self._tags.index(move.tag) for move in each.moves]) for each in sensors.values()]
        self._limits = np.array([each.limits for each in self._setpoints])
        self._steps = np.array([each.max_step for each in self._setpoints])
        self._quanta = np.array([each.quantum for each in self._setpoints])
        self._prices = np.array([tags[tag].price or 0.0 if tag in tags else 0.0 for tag in self._tags])
        self._outside_limits = reason_rows(len(self._tags))
        for at, each in enumerate(self._setpoints):
            self._outside_limits[at] = (Reason(AdviceCause.SETPOINT_OUTSIDE_LIMITS, (each.tag,), each.limits),)
        self._advice = [each.advice for each in sensors.values() if each.advice]
        self._valid_for = {name: each.valid_for for name, each in sensors.items()}
        self._newest: dict[str, Outlook] = {}
        for name in sensors:
            self.forget(name)

    def forget(self, sensor: str) -> None:
        """The setpoints of a sensor that has stopped stay, until its next outlook."""
        current = np.full((1, len(self.sensors[sensor].moves)), np.nan)
        self._newest[sensor] = Outlook.blank(sensor, np.array([NEVER]), current, current[:, 0], reason_rows(1))

    def advise(self, outlooks: Iterable[Outlook]) -> list[AdviceBlock]:
        """Takes all that the sensors have issued up to one time. Gives blocks for each sensor and setpoint."""
        news: dict[str, list[Outlook]] = {name: [] for name in self.sensors}
        for outlook in outlooks:
            news[outlook.sensor].append(outlook)
        if not any(news.values()):
            return []
        times = np.unique(np.concatenate([each.times for parts in news.values() for each in parts]))
        # A sensor that has ticked at the first of those times needs nothing older.
        whole = [
            Outlook.joined(parts if parts and parts[0].times[0] == times[0] else [self._newest[name], *parts])
            for name, parts in news.items()
        ]
        self._newest = {each.sensor: each.at(each.times[-1:]) for each in whole}
        blocks = []
        for start in range(0, len(times), _TICKS_AT_ONCE):
            ticks = times[start : start + _TICKS_AT_ONCE]
            blocks += self._advise(ticks, [self._as_of(ticks, each) for each in whole])
        return blocks

    def _as_of(self, times: Times, outlook: Outlook) -> Outlook:
        """The newest row at each of these times, withheld where it has expired."""
        newest = outlook.at(times)
        expired = (newest.times + self._valid_for[outlook.sensor] < times) | (newest.times > times)
        if not expired.any():
            return newest
        why = reason_rows(1, (Reason(AdviceCause.QUALITY_UNKNOWN, (outlook.sensor,)),))
        return replace(
            newest,
            withheld=newest.withheld | expired,
            reasons=np.where(expired, why, newest.reasons),
            current=np.where(expired[:, None], np.nan, newest.current),
        )

    @np.errstate(all="ignore")  # a number that is not finite fails the solve of its tick
    def _advise(self, times: Times, outlooks: Sequence[Outlook]) -> list[AdviceBlock]:
        current = self._current(outlooks)
        held, why_held = self._held(outlooks)
        # A tag just outside its limits comes back first. One further out is the operator's, and is left alone.
        stranded = abs(current.clip(*self._limits.T) - current) > self._steps
        bounds, edges = self._bounds(outlooks, current, held | stranded)
        problem, expected = self._problem(outlooks, current, bounds)
        goal, move = solve(problem)
        advised = place(self._setpoints, current, move * self._steps, self._steps)
        failed = np.isnan(move).any(axis=1, keepdims=True)
        advised[held | stranded | failed] = np.nan

        has_target = np.array([each.target is not None for each in self._advice])
        names = list(self.sensors), self._tags
        reasons = remarks(problem, (goal, move), names, has_target, edges, self._quanta / self._steps, advised)
        reasons[np.isnan(advised)] = reason_rows(1, (Reason(AdviceCause.SOLVE_FAILED),))
        reasons[held | stranded] = why_held[held | stranded]
        outside = np.where(stranded, self._outside_limits, reason_rows(1))
        status = np.where(np.isnan(advised), BAD, GOOD).astype(np.int8)

        made = np.nan_to_num(advised - current) / self._steps
        effects = ((problem.slopes + problem.curvatures * made[:, None] / 2) * made[:, None]).sum(axis=2)
        goals = place(self._setpoints, current, goal * self._steps, np.inf)
        goals = np.where(abs(goal) > 1, goals, advised) + 0 * advised
        saving = np.nan_to_num(current - goals) @ self._prices if self._prices.any() else np.full(len(times), np.nan)

        blocks = []
        for at, (outlook, columns) in enumerate(zip(outlooks, self._columns, strict=True)):
            by_margin = (outlook.by_margin * (made * self._steps)[:, columns]).sum(axis=1)
            said = np.where(outlook.withheld[:, None], outlook.reasons[:, None], reasons) + outside
            before, after = expected[:, at], expected[:, at] + effects[:, at] - by_margin
            blocks += [
                AdviceBlock(
                    sensor=outlook.sensor,
                    tag=self._tags[column],
                    times=times,
                    current=current[:, column],
                    advised=advised[:, column],
                    status=status[:, column],
                    reasons=said[:, column],
                    target=outlook.target,
                    aim=outlook.aim,
                    before=before,
                    after=after,
                    joint=made[:, columns[columns != column]].any(axis=1),
                    goal=goals[:, column],
                    saving=saving,
                    decimals=outlook.decimals,
                    dead_time=outlook.dead_time,
                    valid_for=self._valid_for[outlook.sensor],
                )
                for column in columns.tolist()
            ]
        return blocks

    def _current(self, outlooks: Sequence[Outlook]) -> Floats:
        """Each setpoint as the sensor that ticked last has read it."""
        current = np.full((len(outlooks[0].times), len(self._tags)), np.nan)
        read_at = np.full(current.shape, NEVER)
        for outlook, columns in zip(outlooks, self._columns, strict=True):
            newer = outlook.times[:, None] > read_at[:, columns]
            current[:, columns] = np.where(newer, outlook.current, current[:, columns])
            read_at[:, columns] = np.maximum(read_at[:, columns], outlook.times[:, None])
        return current

    def _held(self, outlooks: Sequence[Outlook]) -> tuple[Mask, ReasonRows]:
        """The setpoints that act on a quality whose advice is withheld, and what the other sensors say of that."""
        held = np.zeros((len(outlooks[0].times), len(self._tags)), bool)
        reasons = reason_rows(held.size).reshape(held.shape)
        for outlook, columns in zip(outlooks, self._columns, strict=True):
            rows = np.flatnonzero(outlook.withheld)
            held[rows[:, None], columns] = True
            if len(outlooks) > 1:
                waits = Reason(AdviceCause.QUALITY_UNKNOWN, (outlook.sensor,))
                for row in rows.tolist():
                    objections = [each for each in outlook.reasons[row] if isinstance(each.code, Objection)]
                    for column in columns:
                        reasons[row, column] += (waits, *objections)
        return held, reasons

    def _bounds(self, outlooks: Sequence[Outlook], current: Floats, fixed: Mask) -> tuple[Floats, NDArray[np.int8]]:
        """How many steps down and up each setpoint may go, and the `Edge` that it meets there."""
        ends = np.broadcast_to(self._limits, (*current.shape, 2)).copy()
        edges = np.full(ends.shape, Edge.LIMIT, np.int8)
        for outlook, columns in zip(outlooks, self._columns, strict=True):
            tighter = (outlook.reach - ends[:, columns]) * [1, -1] > 0
            ends[:, columns] = np.where(tighter, outlook.reach, ends[:, columns])
            edges[:, columns] = np.where(tighter, outlook.edges, edges[:, columns])
        inside = current.clip(*self._limits.T)
        ends = np.stack([np.minimum(ends[..., 0], inside), np.maximum(ends[..., 1], inside)], axis=-1)
        return np.where(fixed[..., None], 0, (ends - current[..., None]) / self._steps[:, None]), edges

    def _problem(self, outlooks: Sequence[Outlook], current: Floats, bounds: Floats) -> tuple[Problem, Floats]:
        """With the quality that each sensor expects from the current setpoints."""
        slopes, curvatures = np.zeros((2, len(current), len(outlooks), len(self._tags)))
        expected = np.column_stack([each.quality for each in outlooks])
        for at, (outlook, columns) in enumerate(zip(outlooks, self._columns, strict=True)):
            slopes[:, at, columns], curvatures[:, at, columns] = outlook.slopes, outlook.curvatures
            # A setpoint may have moved since the last tick of a slower sensor.
            moved = current[:, columns] - outlook.current
            expected[:, at] += np.vecdot(np.where(np.isnan(moved), 0, moved), outlook.slopes - outlook.by_margin)
        wanted = np.stack([each.aim for each in outlooks], axis=1) - expected[..., None]
        wanted[abs(wanted) <= np.column_stack([each.deadband for each in outlooks])[..., None]] = 0
        for at, config in enumerate(self.sensors.values()):
            if config.transform:  # it is the logarithm that follows the slopes
                wanted[:, at] = expected[:, at, None] * np.log1p(wanted[:, at] / expected[:, at, None])
        withheld = np.column_stack([each.withheld for each in outlooks])
        slopes[withheld], curvatures[withheld], wanted[withheld] = 0, 0, (-np.inf, np.inf)
        problem = Problem(
            slopes=slopes * self._steps,
            curvatures=curvatures * self._steps**2,
            wanted=wanted,
            bounds=bounds,
            priorities=np.array([each.priority for each in self._advice]),
            prices=self._prices * self._steps,
            costs=np.array([each.cost for each in self._setpoints]),
        )
        return problem, expected
