"""Several sensors through one record, here or in other processes."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from tagcast.config import Plant, SensorConfig, Tag
from tagcast.config.setpoints import advice_groups
from tagcast.control import AdviceBlock, AdviceGroup
from tagcast.events import Record
from tagcast.replay.backtest import Backtest, Progress, backtest
from tagcast.replay.messages import arrivals
from tagcast.replay.workers import MOST_WORKERS, Workers

_WORTH_WORKERS = 600  # lab results in all, for one horizon. Fewer are replayed in less time than workers take to start
_TICKS_PER_RESULT = 200  # that cost as much


class Job(NamedTuple):
    """The first arguments of `backtest`, for one sensor of several."""

    name: str
    config: SensorConfig
    record: Record
    tags: Mapping[str, Tag]
    partners: tuple[str, ...] = ()  # the sensors that it shares setpoints with


def plant_jobs(plant: Plant, record: Record) -> list[Job]:
    """Gives each sensor of a config its own part of the record."""
    jobs, effective, sensors = [], plant.effective_tags(), list(plant.sensors.values())
    for name, config in plant.sensors.items():
        own = _part_for(config, plant.process_tags(name), sensors, record)
        tags = {tag: effective[tag] for tag in (*own.series, *config.model_inputs)}
        partners = tuple(other for other in plant.advice_group(name) if other != name)
        jobs.append(Job(name, config, own, tags, partners))
    return jobs


def target_jobs(sensors: Sequence[SensorConfig], record: Record) -> list[Job]:
    """The same for sensors without a config, which are named after their labs."""
    return [
        Job(each.lab, each, _part_for(each, (*each.inputs, *each.label_tags), sensors, record), {}) for each in sensors
    ]


def _part_for(config: SensorConfig, tags: Sequence[str], sensors: Sequence[SensorConfig], record: Record) -> Record:
    """Another sensor's lab is an input only from each result's arrival."""
    series = {tag: record.series[tag] for tag in (*tags, *config.lab_tags) if tag in record.series}
    for other in sensors:
        if other.lab in series and other.lab != config.lab:
            series[other.lab] = replace(record.series[other.lab], arrived=arrivals(other, record))
    return Record(series, record.rows)


def backtest_plant(
    plant: Plant, record: Record, executor: Executor | None = None, keep: bool = False, progress: Progress | None = None
) -> list[Backtest]:
    return run_jobs(plant_jobs(plant, record), Workers(executor), progress, keep=keep)


def useful_workers(jobs: Sequence[Job]) -> int:
    """How many processes finish these jobs soonest. 1 means this process alone."""
    if len(jobs) < 2 or sum(map(_effort, jobs)) < _WORTH_WORKERS:
        return 1
    from joblib import cpu_count  # it heeds a container's quota

    return min(len(jobs), int(cpu_count()), MOST_WORKERS)


def _effort(job: Job) -> float:
    lab = job.record.series.get(job.config.lab)
    results = 0 if lab is None else len(lab.times)
    return (results + len(job.record.rows) / _TICKS_PER_RESULT) * len(job.config.all_horizons)


def run_jobs(
    jobs: Sequence[Job], workers: Workers | None = None, progress: Progress | None = None, **options: bool
) -> list[Backtest]:
    """`options` are those of `backtest`. Any workers may run the sensors, with the same results."""
    tasks = [partial(run_job, job, options) for job in jobs]
    return advise_together(jobs, (workers or Workers()).run(tasks, progress))


def advise_together(jobs: Sequence[Job], backtests: Sequence[Backtest]) -> list[Backtest]:
    """Gives their advice to the sensors that share setpoints. One whose partners are not among the jobs gets none."""
    sharing = {job.name: job for job in jobs if job.partners}
    blocks: list[AdviceBlock] = []
    for names in advice_groups({name: job.config for name, job in sharing.items()}):
        members = [sharing[name] for name in names]
        if all({job.name, *job.partners} == set(names) for job in members):
            tags = {name: tag for job in members for name, tag in job.tags.items()}
            group = AdviceGroup({job.name: job.config for job in members}, tags)
            blocks += group.advise(outlook for each in backtests if each.name in names for outlook in each.outlooks)
    return [
        replace(each, advice=[block for block in blocks if block.sensor == each.name], outlooks=())
        if job.partners
        else each
        for job, each in zip(jobs, backtests, strict=True)
    ]


def run_job(job: Job, options: Mapping[str, Any], progress: Progress | None = None) -> Backtest:
    """A backtest without its sensor, which cannot leave a worker. Only one that is kept has its results' profiles."""
    result = replace(backtest(*job, progress=progress, **options), sensor=None)
    if not options.get("keep"):  # with hundreds of inputs, they are nearly all of its size
        for each in result.results:
            each.pairing = each.pairing and replace(each.pairing, profiles={})
    return result
