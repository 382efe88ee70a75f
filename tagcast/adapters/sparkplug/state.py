"""A host's STATE message."""

from pydantic_core import to_json

from tagcast.adapters.mqtt.values import Malformed, load


def write_state(online: bool, time: int) -> bytes:
    return to_json({"online": online, "timestamp": time})


def read_state(payload: bytes) -> tuple[bool, float] | None:
    """Whether the host is online, and since when. None for anything else."""
    try:
        match load(payload):
            case {"online": bool(online), "timestamp": int(time) | float(time)}:
                return online, time
    except Malformed:
        pass
    return None
