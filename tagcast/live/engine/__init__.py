"""Runs the live sensors on one thread, each when it is due."""
