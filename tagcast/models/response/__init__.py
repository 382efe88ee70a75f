"""How quality responds to what is dosed: the advice's own small model, and the checks that it makes on itself.

A lab result is a linear function of the inputs about one dead time before its sample, plus a wandering bias.
The fit is made on the surprises: what a filter of that bias leaves unexplained. An operator's reaction to earlier
results says nothing about that part, so a history in closed loop does not turn the gain round.
"""

from tagcast.models.response.evidence import GainEvidence, Lever, Mismatch
from tagcast.models.response.fit import ResponseFit
from tagcast.models.response.model import Response
from tagcast.models.response.monitor import MoveCheck

__all__ = ["GainEvidence", "Lever", "Mismatch", "MoveCheck", "Response", "ResponseFit"]
