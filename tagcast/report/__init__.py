"""The report on a replay, or on a period of a live run: one HTML file. The page shares its verdict and its charts."""

from tagcast.report.content import Report
from tagcast.report.document.assembly import render_report, save_report
from tagcast.report.replayed import replay_report, write_report

__all__ = ["Report", "render_report", "replay_report", "save_report", "write_report"]
