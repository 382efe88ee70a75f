"""Runs the core on a recorded history."""

from tagcast.replay.backtest import Backtest, backtest, backtest_plant

__all__ = ["Backtest", "backtest", "backtest_plant"]
