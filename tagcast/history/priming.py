"""Priming is an import into a store without results, from a replay that has been run already."""

from collections.abc import Sequence
from dataclasses import replace

from tagcast.config import Plant
from tagcast.errors import UserError
from tagcast.events import Record
from tagcast.history.history import History
from tagcast.history.merging import merge_now
from tagcast.history.reading import HistoryReplay
from tagcast.replay import Backtest
from tagcast.store import Store
from tagcast.times import NEVER


def refuse_to_overwrite(store: Store, plant: Plant) -> None:
    """A replay's scores would not be those of a sensor that has results of its own."""
    used = [name for name, sensor in plant.sensors.items() if store.has_results(name, sensor.lab)]
    if used:
        raise UserError(
            f"{store.name} already holds lab results for {', '.join(used)}. `tagcast import` adds history to them; "
            "to prime the other sensors, name those with --sensors"
        )


def prime_plant(store: Store, plant: Plant, record: Record, backtests: Sequence[Backtest]) -> None:
    """A sensor whose lab is known to the store through another sensor is replayed again, with what was said there."""
    reader = store.reader
    known = {each.name for each in backtests if reader.statements(each.config.lab)[0]}
    for name in known:
        merge_now(store, HistoryReplay(plant, name, record).run(reader, ""), None)
    prime(store, [each for each in backtests if each.name not in known], plant.retention)


def prime(store: Store, backtests: Sequence[Backtest], retention: int) -> None:
    """For labs of which the store has no statements. The backtests must have been run with `keep`."""
    for each in backtests:
        merge_now(store, _history_of(each), None)
        save_recent_forecasts(store, each, retention)
        store.cache.write(each.name, each.fitted)


def save_recent_forecasts(store: Store, backtest: Backtest, retention: int) -> None:
    """So that a new sensor's trend is not empty."""
    since = max((int(block.times[-1]) for block in backtest.forecasts[-1:]), default=0) - retention
    with store.transaction():
        store.save_messages(message for block in backtest.forecasts if block.times[-1] >= since for message in block)


def _history_of(backtest: Backtest) -> History:
    snapshot, inputs = backtest.snapshot, backtest.config.model_inputs
    assert snapshot
    assert snapshot.state
    results = [
        replace(each, pairing=replace(each.pairing, imported=inputs)) if each.pairing else each
        for each in snapshot.results
    ]
    return History(
        sensor=backtest.name,
        lab=backtest.config.lab,
        origin="",
        given=list(inputs),
        whole=True,
        start=snapshot.state.now,
        retention=snapshot.state.now - NEVER,  # the snapshot has no more rows than are kept
        cadence=snapshot.state.cadence,
        snapshot=replace(snapshot, results=results),
    )
