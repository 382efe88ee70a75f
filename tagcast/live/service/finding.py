"""Finds the services that run on a config's store."""

from tagcast.config import Plant
from tagcast.live.service.request_files import local_services
from tagcast.live.service.requests import RunningService
from tagcast.store import require_driver


def running_services(plant: Plant) -> list[RunningService]:
    if plant.store is None:
        return local_services(plant.state_dir)
    require_driver()
    from tagcast.live.service.request_rows import remote_services

    return remote_services(plant.store)
