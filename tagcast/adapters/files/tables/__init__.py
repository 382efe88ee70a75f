"""Finds the tables in a file, with their names and their time columns."""
