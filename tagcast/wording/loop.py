"""The sentence for a closed loop's state."""

from tagcast.reasons import Reason
from tagcast.reasons.advice import LoopMode, LoopState
from tagcast.wording import describe


def describe_loop(state: LoopState) -> str:
    """For the page, the log and the audit trail.

    >>> describe_loop(LoopState(LoopMode.CLOSED, (), ("lime_auto",), ("lime_pct",)))
    'closed: tagcast writes lime_pct'
    """
    tags = state.enables if state.mode == LoopMode.DROPPED else state.setpoints
    return describe(Reason(state.mode, tags, detail=describe(state.reasons)))
