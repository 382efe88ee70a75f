"""Why an operator's action was not done."""

from tagcast.errors import UserError
from tagcast.reasons import Reason, Refusal
from tagcast.times import format_time
from tagcast.wording.template import Templates


def _time(reason: Reason, place: int = 0) -> str:
    return format_time(int(reason.numbers[place]))


TEMPLATES: Templates = {
    Refusal.SAMPLE_IN_FUTURE: lambda why: f"the sample time {_time(why)} is in the future; it is now {_time(why, 1)}",
    Refusal.SAMPLE_TOO_OLD: lambda why: f"the sample time {_time(why)} is older than the results that the sensor uses",
    Refusal.NEAR_SAMPLE: lambda why: (
        f"there is a result of {why.numbers[1]:g} for {_time(why)}. If it is the same sample, give that time; "
        'if not, add "separate": true'
    ),
    Refusal.SAMPLE_TAKEN: lambda why: f"there is already a result of {why.numbers[1]:g} for {_time(why)}",
    Refusal.CHANGED_MEANWHILE: lambda why: (
        f"the result for {_time(why)} has changed meanwhile, and is now {why.numbers[1]:g}. "
        f'To go on all the same, send "based_on": {why.numbers[2]:.0f}'
    ),
}


class ActionRefused(UserError):
    """An action that was not done, with a typed reason, so that the page can give its times in the viewer's zone."""

    def __init__(self, reason: Reason) -> None:
        template = TEMPLATES[reason.code]
        super().__init__(template(reason) if callable(template) else template)
        self.reason = reason
