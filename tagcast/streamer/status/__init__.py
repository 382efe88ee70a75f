"""Whether you can act on a forecast, and if not, why.

`good` has to be earned twice over: no fault of an input can move the forecast by much (`doubts`), and the lab's
results bear the forecasts out (`track_record`).
"""

from tagcast.arrays import BAD, GOOD, UNCERTAIN
from tagcast.streamer.status.assess import Condition, assess
from tagcast.streamer.status.doubts import MATERIAL, InputDoubts, WeighedFaults
from tagcast.streamer.status.grade_changes import GradeChanges
from tagcast.streamer.status.health import InputHealth
from tagcast.streamer.status.lost_inputs import LostInputs
from tagcast.streamer.status.sampling import SampleNeed
from tagcast.streamer.status.track_record import TrackRecord
from tagcast.streamer.status.unconfirmed import UnconfirmedSteps

__all__ = [
    "BAD",
    "GOOD",
    "MATERIAL",
    "UNCERTAIN",
    "Condition",
    "GradeChanges",
    "InputDoubts",
    "InputHealth",
    "LostInputs",
    "SampleNeed",
    "TrackRecord",
    "UnconfirmedSteps",
    "WeighedFaults",
    "assess",
]
