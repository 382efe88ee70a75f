"""The whole of plant.toml, and the checks that span its tables."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from tagcast.config.base import FilePath, Period, Table, default, required
from tagcast.config.connection import Capability
from tagcast.config.kinds import OUTPUT_KEYS, TAG_KEYS, AnyConnection
from tagcast.config.page import PageConfig
from tagcast.config.sensors import SensorConfig
from tagcast.config.server import OwnServer
from tagcast.config.setpoints import advice_groups, disagreements
from tagcast.config.store import StoreConfig
from tagcast.config.tags import Output, Tag
from tagcast.errors import UserError


def nearest(name: str, known: Collection[str]) -> str:
    """The end of a message about a name that is not known."""
    close = get_close_matches(name, known, n=3)
    if close:
        return f"did you mean {' or '.join(map(repr, close))}?"
    return f"expected one of {', '.join(list(known)[:20])}" if known else "none is defined"


class Plant(Table):
    """The top of the file."""

    state_dir: FilePath = default("state", "Where what is learned is kept, relative to this file.")
    store: StoreConfig | None = default(None, "Keep the store in PostgreSQL. Default: SQLite in `state_dir`.")
    clock: Literal["wall", "data"] = default("wall", "`data`: time is the newest input's stamp, for sped-up runs.")
    retention: Period = default("30d", "How long forecasts and advice are kept. Lab results are kept for good.")
    connections: dict[str, AnyConnection] = default({}, "The servers and brokers, by name.")
    tags: dict[str, Tag] = required("The tags, by name.")
    sensors: Annotated[dict[str, SensorConfig], Field(min_length=1)] = required("The sensors, by name.")
    server: OwnServer | None = default(None, "tagcast's own OPC UA server. Off unless this table is present.")
    page: PageConfig = default({}, "The operator's page.")

    @model_validator(mode="after")
    def _joined_up(self) -> Self:
        problems = [problem for name, tag in self.tags.items() for problem in self._check_tag(f"tags.{name}", tag)]
        problems += [problem for name in self.sensors for problem in self._check_sensor(name)]
        problems += disagreements(self.sensors)
        problems = problems or list(self._check_setpoints()) or list(self._check_outputs())
        if problems:
            raise ValueError("\n".join(problems))
        return self

    @property
    def store_location(self) -> str:
        """For messages."""
        return self.store.location if self.store else str(self.state_dir)

    def outputs(self, sensor: str) -> Iterator[tuple[Output, str | None]]:
        """Each `publish` entry of a sensor, with the tag that it advises on. A loop's outputs name its enable tag."""
        config = self.sensors[sensor]
        yield from ((output, None) for output in config.publish)
        yield from ((output, move.tag) for move in config.moves for output in move.publish)
        yield from ((output, tag) for tag in self.watched_tags(sensor) for output in self.loop_outputs(sensor))

    def loop_outputs(self, sensor: str) -> tuple[Output, ...]:
        """The status and the heartbeat of a closed loop; nothing for a sensor without one."""
        advice = self.sensors[sensor].advice
        return advice.closed_loop.outputs(self.tags[advice.tag].source or "") if advice and advice.closed_loop else ()

    def advice_group(self, sensor: str) -> tuple[str, ...]:
        """The sensor with all those that its advice is solved together with, in the config's order."""
        return next((group for group in advice_groups(self.sensors) if sensor in group), (sensor,))

    def require_whole_groups(self, sensors: Collection[str]) -> None:
        """Refuses a choice of sensors that parts some which share a setpoint."""
        for group in advice_groups(self.sensors):
            chosen = [name for name in group if name in sensors]
            missing = [name for name in group if name not in sensors]
            if chosen and missing:
                raise UserError(
                    f"--sensors: {', '.join(chosen)} and {', '.join(missing)} share a setpoint, so their advice is "
                    "solved together and they cannot be split; name all of them, or none"
                )

    def watched_tags(self, sensor: str) -> tuple[str, ...]:
        """What only the live service reads. These tags reach no model, and never move the data clock."""
        advice = self.sensors[sensor].advice
        return advice.watched if advice else ()

    def process_tags(self, sensor: str) -> list[str]:
        """The measured tags that a sensor reads, its labs aside."""
        config = self.sensors[sensor]
        named = [*config.model_inputs, *(config.running.tags if config.running else ()), config.heat, config.grade]
        named += self._target_tags(sensor)
        calcs = {name: self.tags[name].calc for name in named if name}
        return list(dict.fromkeys(tag for name, calc in calcs.items() for tag in (calc.tags if calc else [name])))

    def _target_tags(self, sensor: str) -> tuple[str, ...]:
        advice = self.sensors[sensor].advice
        return (advice.target_tag,) if advice and advice.target_tag else ()

    def effective_tags(self) -> dict[str, Tag]:
        """The tags as sensors treat them, live and in a replay alike.

        Where a connection reports a lost link, silence means unchanged. Plain MQTT cannot vouch for that.
        """
        vouching = {name for name, config in self.connections.items() if config.can(Capability.VOUCHES_FOR_SILENCE)}
        return {
            name: tag.model_copy(update={"on_change": True}) if tag.source in vouching else tag
            for name, tag in self.tags.items()
        }

    def only(self, sensors: Collection[str]) -> Self:
        return self.model_copy(update={"sensors": {name: self.sensors[name] for name in sensors}})

    def _check_tag(self, where: str, tag: Tag) -> Iterator[str]:
        if tag.calc and tag.source:
            yield f"{where}: expected `from` or `calc`, not both"
        for name in tag.calc.tags if tag.calc else ():
            if name not in self.tags:
                yield f"{where}.calc: no tag {name!r}; {nearest(name, self.tags)}"
            elif self.tags[name].calc:
                yield f"{where}.calc: {name!r} is itself calculated; write its formula here"
        yield from self._check_address(where, "from", tag.source, tag)

    def _check_address(self, where: str, key: str, to: str | None, entry: Tag | Output) -> Iterator[str]:
        given = entry.model_fields_set & {*TAG_KEYS, *OUTPUT_KEYS}
        if to is None:
            yield from (f"{where}.{name}: expected `from` too" for name in sorted(given))
            return
        if to not in self.connections:
            yield f"{where}.{key}: no connection {to!r}; {nearest(to, self.connections)}"
            return
        config = self.connections[to]
        keys = config.tag_keys if isinstance(entry, Tag) else config.output_keys
        if keys is None:
            yield f"{where}.{key}: the {config.kind} connection {to!r} only reads; expected one that can publish"
            return
        for name in sorted(set(keys.needed) - given):
            yield f"{where}.{name}: missing; expected for the {config.kind} connection {to!r}"
        for name in sorted(given.difference(*keys)):
            yield f"{where}.{name}: not a key for the {config.kind} connection {to!r}"

    def _check_sensor(self, name: str) -> Iterator[str]:
        sensor, where = self.sensors[name], f"sensors.{name}"
        if not sensor.every and not sensor.heat:
            yield f'{where}.every: missing; expected a duration such as "1min", or `heat` in its place'
        uses = [(key, getattr(sensor, key)) for key in ("lab", "lab_time", "lab_heat", "heat", "grade")]
        uses += [("inputs", tag) for tag in sensor.inputs]
        uses += [("running", tag) for tag in (sensor.running.tags if sensor.running else ())]
        uses += [("advice.tag", move.tag) for move in sensor.moves]
        uses += [("advice.target", tag) for tag in self._target_tags(name)]
        uses += [("advice.closed_loop.enable", tag) for tag in self.watched_tags(name)]
        for key, tag in uses:
            if tag is None:
                continue
            if tag not in self.tags:
                yield f"{where}.{key}: no tag {tag!r} in [tags]; {nearest(tag, self.tags)}"
                continue
            calc = self.tags[tag].calc
            if calc and key != "inputs":
                yield f"{where}.{key}: {tag!r} is calculated; expected a measured tag"
            elif calc and sensor.lab in calc.tags:
                yield f"{where}.{key}: {tag!r} is calculated from the lab itself"

    def _check_setpoints(self) -> Iterator[str]:
        first_names: dict[tuple[str | None, str], str] = {}  # by server and node
        for name, sensor in self.sensors.items():
            where, watched = f"sensors.{name}.advice", self.watched_tags(name)
            moved = [move.tag for move in sensor.moves]
            for tag in (*moved, *watched) if watched else ():
                source = self.tags[tag].source
                if source is None or not self.connections[source].can(Capability.WRITE):
                    yield f"{where}.closed_loop: expected {tag!r} on an OPC UA connection, which reports a lost link"
            for tag in moved:
                place = self._server_of(self.tags[tag].source), self.tags[tag].node or tag
                first = first_names.setdefault(place, tag)
                if first != tag:
                    yield f"{where}: {tag!r} is the setpoint {first!r} under another name; expected one name for it"

    def _shares_node(self, sensor: str, output: Output) -> bool:
        """Whether an earlier loop that closes as one with this sensor's uses this output for the same purpose."""
        group, purpose = self.advice_group(sensor), self.loop_outputs(sensor).index(output)
        return any(self.loop_outputs(name)[purpose : purpose + 1] == (output,) for name in group[: group.index(sensor)])

    def _server_of(self, connection: str | None) -> str | None:
        """Two connections may lead to one server."""
        return self.connections[connection].location if connection in self.connections else None

    def _check_outputs(self) -> Iterator[str]:
        tags = {name: tag for name, tag in self.tags.items() if not tag.metric}
        read = {(self._server_of(tag.source), tag.node or tag.topic): name for name, tag in tags.items()}
        steering = {
            (self._server_of(self.tags[tag].source), self.tags[tag].node or self.tags[tag].topic): tag
            for name, sensor in self.sensors.items()
            for tag in (*(move.tag for move in sensor.moves), *self.watched_tags(name), *self._target_tags(name))
        }
        read |= steering
        written: dict[tuple[str, str], str] = {}
        for name, connection in self.connections.items():
            for key, address in connection.own_outputs.items():
                written[name, address] = where = f"connections.{name}.{key}"
                tag = steering.get((connection.location, address))
                if tag:
                    yield f"{where}: {address!r} is the tag {tag!r}; expected an address of its own"
        for sensor, config in self.sensors.items():
            for output, advised in self.outputs(sensor):
                where = f"sensors.{sensor}{'.advice' if advised else ''}.publish"
                if advised in self.watched_tags(sensor):
                    where = f"sensors.{sensor}.advice.closed_loop"
                yield from self._check_address(where, "to", output.to, output)
                if output.horizon not in ((0,) if advised else config.all_horizons):
                    yield f"{where}.horizon: expected one of the sensor's `horizons`"
                if output.off_spec_node and (advised or not config.spec):
                    yield f"{where}.off_spec_node: expected only on the forecast of a sensor that has `spec`"
                if output.sample_due_node and advised:
                    yield f"{where}.sample_due_node: expected only on a forecast"
                shown_by_partner = advised in self.watched_tags(sensor) and self._shares_node(sensor, output)
                for address in filter(None, [*output.nodes, output.topic]):
                    tag = read.get((self._server_of(output.to), address))
                    if tag and (tag == config.lab or tag in self.process_tags(sensor) or tag in steering.values()):
                        yield (
                            f"{where}: {address!r} is the tag {tag!r}, which tagcast reads; expected an output "
                            "of its own. Only `closed_loop` may write to a setpoint"
                        )
                    if address in output.nodes and (output.to, address) in written and not shown_by_partner:
                        yield f"{where}: {address!r} is already written by {written[output.to, address]}"
                    written[output.to, address] = where
