"""The codes of what a changed config does to a sensor's stored facts."""

from enum import StrEnum


class Change(StrEnum):
    """One difference between a sensor's config and the one that it last ran with."""

    SENSOR_ADDED = "sensor-added"
    SENSOR_REMOVED = "sensor-removed"
    SENSOR_RETURNED = "sensor-returned"
    SENSOR_RENAMED = "sensor-renamed"  # detail: its former name
    TAG_RENAMED = "tag-renamed"  # tags: the former name, and the new one
    TAG_MOVED = "tag-moved"  # tags: those with a new address
    INPUT_ADDED = "input-added"  # tags: the input; numbers: the results that lack it, and all results
    INPUT_DROPPED = "input-dropped"  # tags
    LAB_REPLACED = "lab-replaced"  # tags: the former lab; numbers: its results
    GRADES_BEGUN = "grades-begun"  # numbers: the results that have no grade
    SETTINGS_CHANGED = "settings-changed"  # tags: the keys
