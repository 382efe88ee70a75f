"""Historian and LIMS exports in, clean CSV out."""

from tagcast.adapters.files.cells.instants import read_time
from tagcast.adapters.files.record import read_record, require_true_times
from tagcast.adapters.files.writer import write_record, write_table
from tagcast.read_options import ReadOptions

__all__ = ["ReadOptions", "read_record", "read_time", "require_true_times", "write_record", "write_table"]
