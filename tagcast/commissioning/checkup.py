"""Judges what a visit to the plant showed, and says what to do about each fault. No network."""

import os
from collections.abc import Iterator, Sequence

from tagcast.commissioning.findings import IF_SIMULATED, Finding, Verdict, rough_duration
from tagcast.commissioning.tag_checkup import TagCheckup
from tagcast.commissioning.visit import Visit, loop_setpoints
from tagcast.config import Output, Plant
from tagcast.errors import UserError
from tagcast.live.engine.clock import SKEW
from tagcast.reasons.connections import LinkState
from tagcast.times import DAY, format_time
from tagcast.wording import describe

_DEAD_AFTER = 3  # ticks without any input, if that is longer than a day


class Checkup:
    """All that can be told from the config and from one visit to each connection."""

    def __init__(self, plant: Plant, visits: Sequence[Visit], wall: int, wait: int) -> None:
        self._plant, self._visits = plant, {visit.wiring.name: visit for visit in visits}
        self._tags = TagCheckup(plant, visits, wall, wait)

    def findings(self) -> Iterator[Finding]:
        yield from map(self._connection, self._visits.values())
        yield from (self._tags.finding(name) for name in self._plant.tags if name in self._tags.used)
        for visit in self._visits.values():
            yield from self._outputs(visit)
        for visit in self._visits.values():
            yield from self._other_problems(visit)
        yield from self._whole_plant()

    def _connection(self, visit: Visit) -> Finding:
        name, health = visit.wiring.name, visit.health
        skew = "not used" if visit.wiring.data_clock else "unknown"
        verdict: Verdict = ("ok", "connected", "") if health.up else ("fault", "not connected", health.detail)
        if health.up and health.state.code != LinkState.CONNECTED:
            verdict = "note", "connected", health.detail
        if health.up and health.skew is not None:
            skew = f"{rough_duration(abs(health.skew))} {'ahead' if health.skew > 0 else 'behind'}"
            readers = [
                sensor
                for key, sensor in self._plant.sensors.items()
                if visit.wiring.tags.keys() & {*self._plant.process_tags(key), *sensor.lab_tags}
            ]
            if any(abs(health.skew) > max(SKEW, sensor.every or 0) for sensor in readers):
                advice = f"its clock is {skew}, which makes forecasts uncertain; set both machines by one time server"
                verdict = "fault", "clock is off", f"{advice}, or, {IF_SIMULATED}"
        return Finding("connection", name, *verdict, (self._plant.connections[name].location, skew))

    def _outputs(self, visit: Visit) -> Iterator[Finding]:
        def node(address: str, owner: str, doubt: str = "") -> Finding:
            verdict: Verdict = ("note", "writable", doubt) if doubt else ("ok", "writable", "")
            problem = visit.outputs.get(address)
            if address not in visit.outputs:
                verdict = "ok", "not tested", ""
            elif problem:
                verdict = "fault", "not writable", describe(problem)
            return Finding("output", address, *verdict, (owner,))

        for outlet in visit.wiring.outlets:
            output, owner = outlet.output, outlet.sensor + " advice" * bool(outlet.advised_tag)
            address = output.topic or output.metric
            if address and address in visit.outputs:
                yield node(address, owner)
            elif address:
                advice = (
                    "a broker does not tell whether a client may publish, so this cannot be tested without sending; "
                    "once tagcast runs, watch it with `tagcast browse`"
                )
                yield Finding("output", address, "note", "not tested", advice, (owner,))
            for address in output.number_nodes:
                yield node(address, owner, _unmarked(output))
            if output.status_node:
                yield node(output.status_node, owner)
        for address, sensor in loop_setpoints(self._plant, visit.wiring.name).items():
            yield node(address, f"{sensor} closed loop")
        for key, address in self._plant.connections[visit.wiring.name].own_outputs.items():
            yield node(address, key)

    def _other_problems(self, visit: Visit) -> Iterator[Finding]:
        """Those of no tag and no tested output, such as a file that cannot be read."""
        for where, problem in visit.health.problems.items():
            if visit.health.up and where not in visit.wiring.tags and where not in visit.outputs:
                yield Finding("plant", f"{visit.wiring.name}: {where}", "fault", "", describe(problem))

    def _whole_plant(self) -> Iterator[Finding]:
        plant = self._plant
        # One old stamp is an unchanged value. All of them old is a dead source, or another clock.
        if self._tags.now - self._tags.newest > max(
            DAY, *(_DEAD_AFTER * (sensor.every or 0) for sensor in plant.sensors.values())
        ):
            advice = f"the newest input is from {format_time(self._tags.newest)}; check that the source is alive, or, "
            yield Finding("plant", "clock", "fault", "", advice + IF_SIMULATED)
        folder = next(path for path in (plant.state_dir, *plant.state_dir.parents) if os.path.exists(path))  # noqa: PTH110
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            yield Finding("plant", "state_dir", "fault", "", f"cannot write in {folder}; choose another folder")
        yield from self._own_servers()
        unused = [name for name in plant.tags if name not in self._tags.used]
        for name in unused + [name for name in plant.connections if name not in self._visits]:
            yield Finding("plant", name, "note", "", "not checked, as no sensor here uses it")

    def _own_servers(self) -> Iterator[Finding]:
        """What would stop them at the start. Their ports are left alone, as a running service may hold them."""
        plant = self._plant
        for key, secret in (("page.token", plant.page.token), ("page.view_token", plant.page.view_token)):
            try:
                if plant.page.enabled and secret:
                    secret.reveal()
            except UserError as error:
                yield Finding("plant", key, "fault", "", str(error))
        if plant.server:
            from tagcast.adapters.opcua import OwnOpcUaServer

            try:
                OwnOpcUaServer(plant.server, {}, plant.state_dir, data_clock=False)
            except UserError as error:
                yield Finding("plant", "server", "fault", "", str(error))


def _unmarked(output: Output) -> str:
    if output.status_node or output.fail_value is not None:
        return ""
    return (
        "only a Bad status code could mark this node as not current. Many servers drop such a code, which cannot be "
        "tested without writing, and an old number would then look good; add a status_node or a fail_value"
    )
