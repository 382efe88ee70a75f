"""The operator's page and its JSON API."""

from tagcast.live.service import Service


async def serve_page(service: Service) -> None:
    """Runs beside the service."""
