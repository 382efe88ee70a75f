"""Turns a table of any layout into one column of timed values for each tag."""
