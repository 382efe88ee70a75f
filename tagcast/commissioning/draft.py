"""A first plant.toml, from the sensors that an export makes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tagcast.adapters.offers import Listing, Offer
from tagcast.commissioning.listing import matches
from tagcast.config import SensorConfig
from tagcast.config.kinds import KINDS
from tagcast.config.write import comment, toml_duration, toml_key, toml_line, toml_table, toml_value
from tagcast.events import Record
from tagcast.times import DAY, HOUR, MINUTE, SECOND

_ROUND = [
    *(100, 200, 250, 500),
    *(count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)),
    *(count * HOUR for count in (1, 2, 3, 4, 6, 8, 12)),
    *(DAY, 7 * DAY),
]
# An input is likely a lab value if it fills few rows, and comes not much more often than the target.
_ROWS_PER_LAB, _LAB_RATE_RATIO = 10, 3
_EXAMPLES: dict[str, dict[str, Any]] = {
    kind.hints.name: {"kind": name, "url": kind.hints.url, **kind.hints.keys}
    for name, kind in KINDS.items()
    if kind.hints
}


def cadence(record: Record) -> int:
    """The usual time between rows, as the nearest round period.

    >>> cadence(Record({}, np.array([0, 59_800, 120_100, 180_000, 900_000])))
    60000
    """
    # Tags that are stamped one by one interleave, so the fastest tag sets the pace and not the rows.
    columns = [each.times for each in record.series.values() if len(each.times) > 1]
    times = max(columns, key=len, default=record.rows)
    usual = max(float(np.median(np.diff(times))), 1) if len(times) > 1 else MINUTE
    return min(_ROUND, key=lambda period: abs(np.log(period / usual)))


@dataclass
class Draft:
    """The text of a new config, and what is left to do in it.

    `listing.needed` holds the connections to write, and its offers are matched to the columns by name.
    """

    sensors: Sequence[SensorConfig]
    record: Record
    listing: Listing
    state_dir: str

    def __post_init__(self) -> None:
        self._labs = [sensor.lab for sensor in self.sensors]
        inputs = dict.fromkeys(tag for sensor in self.sensors for tag in sensor.inputs if tag not in self._labs)
        self._heats = list(dict.fromkeys(sensor.heat for sensor in self.sensors if sensor.heat))
        tags = [*inputs, *self._heats, *self._labs]
        self._candidates = matches(tags, self.listing.offers)
        claims = Counter(id(offer) for offers in self._candidates.values() for offer in offers)
        self.found: dict[str, Offer] = {
            tag: offers[0] for tag, offers in self._candidates.items() if len(offers) == 1 == claims[id(offers[0])]
        }
        results = max(len(self.record.series[lab].times) for lab in self._labs)
        most = min(len(self.record.rows) // _ROWS_PER_LAB, _LAB_RATE_RATIO * results)
        self._sparse = [tag for tag in inputs if len(self.record.series[tag].times) <= most]
        self.open = [tag for tag in tags if tag not in self.found]

    def text(self) -> str:
        parts = [self._head(), self._connections(), self._tags()]
        for sensor in self.sensors:
            parts += [self._sensor(sensor), self._outputs()]
        parts.append(self._advice())
        return "\n".join("".join(f"{line}\n" for line in part) for part in parts)

    def to_do(self) -> Iterator[str]:
        inputs = [tag for tag in self.open if tag not in self._labs]
        if not self.listing.needed:
            yield "Add your OPC UA server or MQTT broker under [connections]."
        if inputs:
            yield f"Under [tags], say where these come from: {_some(inputs)}."
            yield "Find their addresses with `tagcast browse URL`."
        if self.found:
            yield f"Look over the addresses under [tags]: {len(self.found)} matched by name alone."
        for lab in self._labs:
            if lab in self.open:
                yield f"Say where the lab {lab} comes from, or leave it so and enter its results on the page."
        if self._sparse:
            yield f"Take any lab results out of inputs, since they come late. As rare as one: {_some(self._sparse)}."
        if self._heats:
            yield "If live lab results name their heat in a tag of its own, add that tag and set lab_heat."
        yield "Confirm lab_stamp: does a live lab result carry the time of its sample, or of its report?"
        yield "Set publish, if the forecast should go anywhere but the page."

    def _head(self) -> Iterator[str]:
        yield "# Written by `tagcast init`. It replays the export as it stands. Before it can run live:"
        yield from (comment(f"  {number}. {step}") for number, step in enumerate(self.to_do(), 1))
        yield "# Then `tagcast check` with the name of this file says what is still wrong."
        yield ""
        yield toml_line("state_dir", self.state_dir, "what is learned is kept in this folder, beside this file")
        yield toml_line("clock", "wall", '"data" for a simulator or a played record, whose time is not the present')

    def _connections(self) -> Iterator[str]:
        if not self.listing.needed:
            yield "# TO DO: keep the one you need, without the # signs, and put in its address."
        for name, table in (self.listing.needed or _EXAMPLES).items():
            lines = toml_table(("connections", name), table)
            yield from lines if self.listing.needed else map(comment, lines)
            hints = KINDS[table["kind"]].hints
            if self.listing.needed and hints and hints.caution:
                yield comment(hints.caution)
            yield '# username = "tagcast"'
            yield f'# password = {{ env = "{name.upper()}_PASSWORD" }}  # the environment variable that holds it'

    def _tags(self) -> Iterator[str]:
        yield "# Each tag has the name of its column in the export. To connect one, add its address inside the braces:"
        yield '#   from = "plc", node = "nsu=urn:plant;s=Kiln.Temp"    or    from = "broker", topic = "kiln/temp"'
        yield "[tags]"
        for tag, offers in self._candidates.items():
            series = self.record.series[tag]
            words = {key: text for key, text in (("unit", series.unit), ("description", series.description)) if text}
            if tag in self.found:
                yield toml_line(tag, self.found[tag].keys | words)
                continue
            yield toml_line(tag, words, "TO DO: its address" + (", perhaps one of these:" if offers else ""))
            yield from (comment(f"  {toml_value(offer.keys)[2:-2]}") for offer in offers[:5])

    def _sensor(self, sensor: SensorConfig) -> Iterator[str]:
        yield f"[sensors.{toml_key(sensor.lab)}]"
        yield toml_line("lab", sensor.lab)
        yield toml_line("lab_stamp", "sampled", 'TO DO: "reported" if a live result is stamped when the lab reports it')
        yield toml_line("lab_delay", toml_duration(sensor.lab_delay), "the usual time from sample to result")
        yield "inputs = ["
        yield from (f"    {toml_value(tag)}," for tag in sensor.inputs)
        yield "]"
        if sensor.heat:
            yield toml_line("heat", sensor.heat, "one forecast whenever this id changes")
        else:
            yield toml_line(
                "every", toml_duration(cadence(self.record)), "the time between forecasts; the export's own pace"
            )
            yield '# horizons = ["1h"]  # also forecast this far ahead'
        if sensor.spec:
            yield toml_line("spec", sensor.spec, "the product's limits")
        else:
            yield "# spec = [1.9, 2.1]  # the product's limits; either may be -inf or inf"
        yield toml_line("model", sensor.model, "auto weights several models by their recent errors")
        yield '# running = "speed > 0.5"  # while this is false, the line counts as stopped'

    def _outputs(self) -> Iterator[str]:
        yield "# Nothing is written to the plant until you set publish, for example:"
        for name, table in (self.listing.needed or _EXAMPLES).items():
            hints = KINDS[table["kind"]].hints
            if hints and hints.output:
                yield comment(f"publish = [{toml_value({'to': name, **hints.output})}]")

    def _advice(self) -> Iterator[str]:
        yield "# For setpoint advice, fill in this table from what you know of the process:"
        yield comment(f"[sensors.{toml_key(self._labs[0])}.advice]")
        yield "# tag = ...        # the setpoint, one of the tags above"
        yield "# target = ...     # the quality to aim at"
        yield "# limits = ...     # [low, high] for the setpoint"
        yield "# max_step = ...   # the largest move per forecast"
        yield "# gain = ...       # [low, high]: the change in quality per unit of the setpoint"
        yield '# dead_time = ...  # from a move until the product shows it, such as "90min"'


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
