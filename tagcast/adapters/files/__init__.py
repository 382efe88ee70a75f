"""Historian and LIMS exports in, clean CSV out."""

from tagcast.adapters.files.record import read_record
from tagcast.adapters.files.writer import write_record, write_table
from tagcast.read_options import ReadOptions

Reading = ReadOptions

__all__ = ["ReadOptions", "Reading", "read_record", "write_record", "write_table"]
