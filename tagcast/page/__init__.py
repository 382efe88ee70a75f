"""The operator's page and its JSON API."""

from tagcast.page.server import LastingPage, serve_page

__all__ = ["LastingPage", "serve_page"]
