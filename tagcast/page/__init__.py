"""The operator's page and its JSON API."""

from tagcast.page.server import serve_page

__all__ = ["serve_page"]
