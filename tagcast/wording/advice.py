"""Sentences about advice and closed loops."""

from tagcast.reasons.advice import AdviceCause
from tagcast.wording.template import Templates

TEMPLATES: Templates = {
    AdviceCause.TOO_FEW_PAIRED: "too few lab results have their inputs",
    AdviceCause.SETPOINT_UNREADABLE: "the setpoint {tags} cannot be read",
    AdviceCause.ADVICE_MODEL_FAILED: "the advice's model failed",
    AdviceCause.SETPOINT_OUTSIDE_LIMITS: "{tags} is more than one step outside its limits, {0:g} to {1:g}",
    AdviceCause.TARGET_OUT_OF_REACH: "the target is out of reach within the limits",
}
