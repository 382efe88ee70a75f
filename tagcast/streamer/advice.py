"""Moved to tagcast.control."""

from tagcast.control import Adviser

__all__ = ["Adviser"]
