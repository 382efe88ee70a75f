"""What a changed config keeps and loses, in words."""

from tagcast.reasons import Reason
from tagcast.reasons.changes import Change
from tagcast.wording.template import Templates


def _tag_renamed(reason: Reason) -> str:
    return f"{reason.tags[0]} is now called {reason.tags[-1]}, and keeps all that was learned"


TEMPLATES: Templates = {
    Change.SENSOR_ADDED: "a new sensor, with no results yet; if it is an old one under a new name, state `formerly`",
    Change.SENSOR_REMOVED: "removed; its results stay in the store, and count again if it comes back",
    Change.SENSOR_RETURNED: "back in the config, with the results that it had",
    Change.SENSOR_RENAMED: "was called {detail}, and keeps its results and history",
    Change.TAG_RENAMED: _tag_renamed,
    Change.TAG_MOVED: "a new address for {tags}; what was learned is kept, so the quantity and unit must be too",
    Change.INPUT_ADDED: (
        "the input {tags} is added, and {0:.0f} of {1:.0f} results have no value for it; "
        "`tagcast import` or `tagcast train` fills them from its history"
    ),
    Change.INPUT_DROPPED: "no longer an input: {tags}; the values stored so far are kept",
    Change.LAB_REPLACED: (
        "the lab is another tag, so the {0:.0f} results of {tags} stay in the store unused; "
        "if it is the same lab under a new name, state `formerly`"
    ),
    Change.GRADES_BEGUN: "the {0:.0f} results so far have no grade, so each grade warms up afresh",
    Change.SETTINGS_CHANGED: "changed: {tags}",
}
