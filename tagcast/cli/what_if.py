"""`tagcast what-if`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from tagcast.cli import common
from tagcast.cli.common import ConfigFile, option
from tagcast.errors import UserError
from tagcast.times import NEVER, format_time

if TYPE_CHECKING:
    from tagcast.config import Plant
    from tagcast.streamer import WhatIf


def what_if(
    config: ConfigFile,
    changes: Annotated[list[str], typer.Argument(metavar="TAG=VALUE...", help="Inputs to hold at other values.")],
    sensor: Annotated[str | None, option("Default: each sensor that reads all these tags.", metavar="NAME")] = None,
    as_json: Annotated[bool, option("Print a line of JSON for each sensor.", None, None, "--json")] = False,
) -> None:
    """Forecast for other inputs, from the stored state. It changes nothing, and the service may be running."""
    given: dict[str, float | str] = {}
    for change in changes:
        tag, _, value = (part.strip() for part in change.rpartition("="))
        if not tag or tag in given:
            raise UserError(f"expected TAG=VALUE once for each tag, such as lime_pct=9.8, got {change!r}")
        given[tag] = value

    from tagcast.live.stored import load_sensor

    plant = common.load_plant(config)
    for name in _chosen(plant, sensor, list(given)):
        stored = load_sensor(plant, name)
        if stored.now == NEVER:
            raise UserError(f"{name} has no stored state yet; run it first, or fill it with `tagcast replay --prime`")
        answer, lab = stored.what_if(given), plant.tags[stored.config.lab]
        typer.echo(json.dumps(answer.message()) if as_json else _in_words(answer, lab.unit))


def _chosen(plant: "Plant", sensor: str | None, tags: list[str]) -> list[str]:
    from tagcast.config.plant import nearest

    if sensor is not None:
        if sensor not in plant.sensors:
            raise UserError(f"--sensor: there is no sensor {sensor!r}; {nearest(sensor, plant.sensors)}")
        return [sensor]
    reads = {
        name: {*each.model_inputs, *plant.process_tags(name), *filter(None, [each.grade])}
        for name, each in plant.sensors.items()
    }
    known = sorted(set().union(*reads.values()))
    for tag in tags:
        if tag not in known:
            raise UserError(f"{tag!r} is not an input of any sensor; {nearest(tag, known)}")
    chosen = [name for name, own in reads.items() if own.issuperset(tags)]
    if not chosen:
        raise UserError(f"no one sensor reads all of {', '.join(tags)}")
    return chosen


def _in_words(answer: "WhatIf", unit: str) -> str:
    forecast = answer.forecast
    status = forecast.status + (f" ({forecast.reason})" if forecast.reasons else "")
    if forecast.value is None:
        return f"{forecast.sensor}: no value, {status}"
    band = "" if forecast.lower is None else f", 90% band {forecast.lower:.5g} to {forecast.upper:.5g}"
    without = "" if answer.current is None else f" Without the change it is {answer.current:.5g}."
    return (
        f"{forecast.sensor}: {f'{forecast.value:.5g} {unit}'.strip()}{band}, {status}\n"
        f"  The other inputs are as at {format_time(forecast.time)}.{without}"
    )
