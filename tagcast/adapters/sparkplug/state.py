"""A host's STATE message, as Sparkplug 3.0 and 2.2 have it."""

from typing import NamedTuple

from pydantic_core import to_json

from tagcast.adapters.mqtt.values import MalformedMessage, load
from tagcast.adapters.sparkplug.codec import NAMESPACE


class HostState(NamedTuple):
    """Whether a host is online."""

    online: bool
    since: float | None  # when its session began; Sparkplug 2.2 does not say


def state_topic(host: str) -> str:
    return f"{NAMESPACE}/STATE/{host}"


def state_topic_2_2(host: str) -> str:
    return f"STATE/{host}"


def write_state(online: bool, time: int) -> bytes:
    return to_json({"online": online, "timestamp": time})


def read_state(payload: bytes) -> HostState | None:
    """None for what is no STATE message."""
    try:
        match load(payload):
            case {"online": bool(online), "timestamp": int(time) | float(time)}:
                return HostState(online, time)
            case "ONLINE" | "OFFLINE" as word:
                return HostState(word == "ONLINE", None)
    except MalformedMessage:
        pass
    return None
