"""The states of a live sensor, and the changes between them."""

from enum import Enum, auto


class State(Enum):
    """What a live sensor is doing. It takes samples in every state."""

    LOADED = auto()  # from the store, and its models have yet to be rebuilt
    LENT = auto()  # to a reload or an import, so the engine leaves it alone
    RUNNING = auto()
    WITHDRAWN = auto()  # its outputs have been told of an outage, and it has not ticked since
    FAILED = auto()  # it says so at each tick, until it is tried again


class Event(Enum):
    """What can happen to a live sensor."""

    LOAD = auto()
    LEND = auto()
    REBUILD = auto()
    ISSUE = auto()
    WITHDRAW = auto()
    FAIL = auto()


_WHEN_READY = {
    Event.LOAD: State.LOADED,
    Event.LEND: State.LENT,
    Event.ISSUE: State.RUNNING,
    Event.FAIL: State.FAILED,
}

# An event that is missing for a state is a programming error.
NEXT_STATE: dict[State, dict[Event, State]] = {
    State.LOADED: {Event.LOAD: State.LOADED, Event.LEND: State.LENT, Event.REBUILD: State.RUNNING},
    State.LENT: {Event.LOAD: State.LENT, Event.REBUILD: State.RUNNING},
    State.RUNNING: _WHEN_READY | {Event.WITHDRAW: State.WITHDRAWN},
    State.WITHDRAWN: _WHEN_READY | {Event.WITHDRAW: State.WITHDRAWN},
    State.FAILED: _WHEN_READY,
}
