"""Runs the core on a recorded history."""

from tagcast.replay.backtest import Backtest, SamplingScore, backtest
from tagcast.replay.comparison import Comparison, compare_backtests
from tagcast.replay.jobs import Job, backtest_plant, plant_jobs, run_jobs, target_jobs
from tagcast.replay.suggestion import Suggestion
from tagcast.replay.workers import Workers

__all__ = [
    "Backtest",
    "Comparison",
    "Job",
    "SamplingScore",
    "Suggestion",
    "Workers",
    "backtest",
    "backtest_plant",
    "compare_backtests",
    "plant_jobs",
    "run_jobs",
    "target_jobs",
]
