"""The `[page]` table."""

from tagcast.config.base import Table, default


class PageConfig(Table):
    """The `[page]` table: the operator's page and its API."""

    enabled: bool = default(True, "Serve the page.")
