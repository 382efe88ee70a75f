"""The lab side of a sensor. Messages become results, which are paired, judged, filed and learned."""

from tagcast.streamer.labs.actions import OperatorActions
from tagcast.streamer.labs.archive import Archive
from tagcast.streamer.labs.assembler import LabAssembler
from tagcast.streamer.labs.ledger import PAIRINGS_KEPT, RESULTS_KEPT, Ledger
from tagcast.streamer.labs.models import WARM_UP, GradeModels
from tagcast.streamer.labs.processor import LabProcessor

__all__ = [
    "PAIRINGS_KEPT",
    "RESULTS_KEPT",
    "WARM_UP",
    "Archive",
    "GradeModels",
    "LabAssembler",
    "LabProcessor",
    "Ledger",
    "OperatorActions",
]
