"""Historian and LIMS exports in, clean CSV out."""

from tagcast.adapters.files.reading import Reading
from tagcast.adapters.files.record import read_record
from tagcast.adapters.files.writer import write_record, write_table

__all__ = ["Reading", "read_record", "write_record", "write_table"]
