"""The codes of connections, and of their tags and outputs."""

from enum import StrEnum


class LinkState(StrEnum):
    """How a connection stands."""

    NOT_CONNECTED_YET = "not-connected-yet"  # its first attempt has not ended
    CONNECTED = "connected"  # detail: to what, if that is worth saying
    SLOW = "connected-but-slow"  # numbers: the ms between the server's deliveries
    SOURCES_FAILING = "sources-failing"  # connected, to a server that cannot reach some of its own sources
    DOWN = "link-down"  # detail: the cause, and what to do
    AWAITING_PRIMARY_HOST = "awaiting-primary-host"  # detail: its id
    DEATH_REFUSED = "death-certificate-refused"  # detail: the topic of our Sparkplug edge node's will
    STOPPED = "link-stopped"


class TagProblem(StrEnum):
    """Why a connection has no usable value for a tag. `detail` is the node, topic or device, unless said otherwise."""

    NO_VALUE_YET = "no-value-yet"  # detail: the node, and what it shows
    FIELD_NOT_SEEN = "field-not-seen"  # tags: some fields that a message did hold
    NOTHING_AT_PATH = "nothing-at-path"  # tags: the path
    MESSAGE_REFUSED = "message-refused"  # tags: where it came; detail: what is wrong with it
    RESULT_UNDATED = "result-undated"  # tags: where it came; detail: what is wrong with its stamp
    SUBSCRIPTION_DENIED = "subscription-denied"
    NODE_UNBORN = "edge-node-unborn"  # tags: the topic on which a birth is asked for
    DEVICE_UNBORN = "device-unborn"
    NODE_OFFLINE = "edge-node-offline"
    DEVICE_OFFLINE = "device-offline"
    MESSAGES_LOST = "messages-lost"
    NO_SUCH_METRIC = "no-such-metric"  # tags: the metric, and the nearest one if there is any
    UNREADABLE = "tag-unreadable"  # detail: the address and the source's answer


class OutputProblem(StrEnum):
    """Why an output does not show what it should."""

    UNWRITABLE = "output-unwritable"  # detail: the cause
    WRITE_REFUSED = "write-refused"  # detail: the server's answer
    DOES_NOT_FIT = "does-not-fit"  # detail: the number and the type
    WILL_REFUSED = "will-refused"  # detail: the topic of our status
    CANNOT_MARK = "cannot-mark"


UP = frozenset({LinkState.CONNECTED, LinkState.SLOW, LinkState.SOURCES_FAILING})
AWAITED = frozenset({TagProblem.NO_VALUE_YET, TagProblem.FIELD_NOT_SEEN})  # all that is wrong is that nothing has come
UNSETTLED = AWAITED | {TagProblem.NODE_UNBORN, TagProblem.DEVICE_UNBORN}  # these usually pass soon after connecting
