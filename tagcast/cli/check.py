"""`tagcast check`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from tagcast.cli import common
from tagcast.cli.common import ConfigFile, Sensors, option, say
from tagcast.errors import UserError

if TYPE_CHECKING:
    from tagcast.commissioning.findings import Finding

_TITLES = {
    "connection": ("connection", "address", "its clock", "state"),
    "tag": ("tag", "value", "age", "quality"),
    "output": ("output", "of", "state"),
}


def check(
    config: ConfigFile,
    sensors: Sensors = None,
    wait: Annotated[str, option("The longest wait for a silent input. Default: 10s.", metavar="DURATION")] = "10s",
) -> None:
    """Connect, show each tag, and test the outputs without writing to them. Safe beside a running service."""
    plant, patience = common.load_plant(config, sensors), common.duration("--wait", wait)

    import asyncio

    from tagcast.adapters.base import wall_time
    from tagcast.commissioning.checkup import Checkup
    from tagcast.commissioning.state_checkup import state_findings
    from tagcast.commissioning.visit import visit_plant

    say(f"{config} is valid. Connecting, to read only.")
    visits = asyncio.run(visit_plant(plant, patience))
    findings = [*Checkup(plant, visits, wall_time(), patience).findings(), *state_findings(plant, whole=not sensors)]
    _print(findings)
    faults = sum(each.level == "fault" for each in findings)
    if faults:
        raise UserError(f"{config}: {faults} fault{'s' * (faults > 1)} to mend; then check again")
    say(f"No faults. Start it with: tagcast run {config}")


def _print(findings: Sequence["Finding"]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from tagcast.wording.printable import printable

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # a log keeps each address whole
    for section, titles in _TITLES.items():
        table = Table(*(Column(title, overflow="fold") for title in titles), box=box.SIMPLE_HEAD, pad_edge=False)
        for each in findings:
            if each.section == section:
                cells = map(printable, (each.name, *each.cells, each.state))
                table.add_row(*cells, style="bold red" if each.level == "fault" else None)
        if table.row_count:
            console.print(table)
    for level, word in (("note", "Note"), ("fault", "FAULT")):
        alike: dict[str, list[str]] = {}
        for each in findings:
            if each.level == level:
                alike.setdefault(each.advice, []).append(each.name)
        for advice, names in alike.items():
            console.print(printable(f"{word}  {', '.join(names)}: {advice}"), soft_wrap=True)
