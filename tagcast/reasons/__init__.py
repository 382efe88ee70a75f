"""Why a status, a lab result, a tag or a loop is as it is, as typed values. `tagcast.wording` has the sentences."""

from tagcast.reasons.reason import Reason, Reasons
from tagcast.reasons.status import Cause, InputFault, LabNote, Refusal

__all__ = ["Cause", "InputFault", "LabNote", "Reason", "Reasons", "Refusal"]
