"""A replay's report: one HTML file. The operator's page shares its verdict, its thinning and its charts."""

from tagcast.report.document import write_report

__all__ = ["write_report"]
