"""Writes advice to the setpoints themselves, where the config allows it."""

from tagcast.live.service import Service


async def close_loops(service: Service) -> None:
    """Runs beside the service."""
