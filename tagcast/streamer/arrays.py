"""Moved to tagcast.arrays."""

from tagcast.arrays import *  # noqa: F403
