"""Learning from late lab results, one at a time: every streaming model, and `auto`."""

from tagcast.model_catalog import MODEL_NAMES
from tagcast.models.online.learner import Learner
from tagcast.models.online.registry import check_model, member_names
from tagcast.models.online.summary import InputSummary, MemberSummary, Summary
from tagcast.models.online.training.history import HISTORY
from tagcast.models.online.training.lags import lag_edges
from tagcast.models.online.training.preprocess import RETIRED_AFTER
from tagcast.models.process import INHERITS_UNTIL, KnownEffect

__all__ = [
    "HISTORY",
    "INHERITS_UNTIL",
    "MODEL_NAMES",
    "RETIRED_AFTER",
    "InputSummary",
    "KnownEffect",
    "Learner",
    "MemberSummary",
    "Summary",
    "check_model",
    "lag_edges",
    "member_names",
]
