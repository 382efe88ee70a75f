"""The sentences for connections, and for their tags and outputs."""

from tagcast.reasons import Reason
from tagcast.reasons.connections import LinkState, OutputProblem, TagProblem
from tagcast.times import format_duration
from tagcast.wording.template import Templates


def _no_such_metric(reason: Reason) -> str:
    metric, *nearest = reason.tags
    hint = f"the nearest is {nearest[0]!r}" if nearest else "tagcast browse lists those it has"
    return f"{reason.detail} has no metric {metric!r}; {hint}"


def _field_not_seen(reason: Reason) -> str:
    held = ", ".join(map(repr, reason.tags)) or "no field"
    return f"no message on {reason.detail} has had this field yet (one held {held}); check field"


TEMPLATES: Templates = {
    LinkState.NOT_CONNECTED_YET: "not connected yet",
    LinkState.CONNECTED: lambda reason: f"connected to {reason.detail}" if reason.detail else "connected",
    LinkState.SLOW: lambda reason: (
        f"connected, but the server sends values only every {format_duration(reason.numbers[0])}"
    ),
    LinkState.SOURCES_FAILING: "connected, but the server cannot reach some of its own sources (CommunicationFault)",
    LinkState.DOWN: "{detail}",
    LinkState.AWAITING_PRIMARY_HOST: (
        "waiting for the primary host {detail} to come online; check it, or remove primary_host"
    ),
    LinkState.DEATH_REFUSED: (
        "the broker refuses a last will on {detail}, and without one a host would show our last number for ever; "
        "give this user the right to publish there"
    ),
    LinkState.STOPPED: "stopped",
    TagProblem.NO_VALUE_YET: "{detail}: the server has no value for it yet; if it should have one, check its source",
    TagProblem.FIELD_NOT_SEEN: _field_not_seen,
    TagProblem.NOTHING_AT_PATH: "messages on {detail} have nothing at {tags}; check path",
    TagProblem.MESSAGE_REFUSED: "a message on {tags} was not used: {detail}",
    TagProblem.RESULT_UNDATED: "a result on {tags} was taken without its time stamp: {detail}",
    TagProblem.SUBSCRIPTION_DENIED: (
        "the broker denied the subscription to {detail}; give this user the right to read it"
    ),
    TagProblem.NODE_UNBORN: (
        "the edge node {detail} has sent no birth yet; check device, that the node is online, and that this user may "
        "publish to {tags}"
    ),
    TagProblem.DEVICE_UNBORN: "the device {detail} has sent no birth; check device, and that it is online",
    TagProblem.NODE_OFFLINE: "the edge node {detail} has gone offline; check it and its link to the broker",
    TagProblem.DEVICE_OFFLINE: "the device {detail} has gone offline; check it",
    TagProblem.MESSAGES_LOST: "messages from {detail} were lost; waiting for the rebirth that was asked for",
    TagProblem.NO_SUCH_METRIC: _no_such_metric,
    TagProblem.UNREADABLE: "{detail}",
    OutputProblem.UNWRITABLE: "{detail}",
    OutputProblem.WRITE_REFUSED: "a write was refused: {detail}",
    OutputProblem.DOES_NOT_FIT: "{detail}",
    OutputProblem.WILL_REFUSED: (
        "the broker refuses a last will on {detail}, so no status is published; give this user the right to publish "
        "there, or set status_topic (for Sparkplug, host_id) to another name or to false"
    ),
    OutputProblem.CANNOT_MARK: (
        "the node does not take a Bad status, so an old number would look current; "
        "add a status_node or a fail_value to this output"
    ),
}
