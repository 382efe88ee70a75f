"""Status codes and errors, in an engineer's words."""

import socket

from asyncua import ua
from asyncua.ua.uaerrors import UaStatusCodeError

from tagcast.adapters.opcua.values import without_flags
from tagcast.errors import UserError

_LOGIN = "the server refused the login; check username and password"
_NO_RIGHT = "this user lacks the right; grant it on the server, or set another username"
_NO_HISTORY = "the server keeps no history for it; turn history on there, or train from an export with `tagcast replay`"
_WORDS = {
    "BadNodeIdUnknown": "the server has no such node; `tagcast browse` lists the ones it has",
    "BadNodeIdInvalid": "the server has no such node; `tagcast browse` lists the ones it has",
    "BadAttributeIdInvalid": "this is a folder or an object, not a variable; `tagcast browse` lists the variables",
    "BadNotReadable": "the node cannot be read; allow reading on the server",
    "BadNotWritable": "the node is read-only for this user; allow writing on the server, or use tagcast's own [server]",
    "BadWriteNotSupported": "the server does not take this write; allow it there, or use tagcast's own [server]",
    "BadUserAccessDenied": _NO_RIGHT,
    "BadIdentityTokenInvalid": _LOGIN,
    "BadIdentityTokenRejected": _LOGIN,
    "BadOutOfRange": "the value is outside the range that the server allows for this node",
    "BadTooManySessions": "the server has no free session; close another client, or raise its limit",
    "BadTooManySubscriptions": "the server has no free subscription; close another client, or raise its limit",
    "BadTooManyMonitoredItems": "the server cannot watch more nodes; use fewer tags, or raise its limit",
    "BadWaitingForInitialData": "the server has no value for it yet",
    "BadHistoryOperationUnsupported": _NO_HISTORY,
    "BadHistoryOperationInvalid": _NO_HISTORY,
}


class Fault(ConnectionError):
    """A failure whose message is already fit for the user."""


def explain_status(code: int) -> str:
    """
    >>> explain_status(0x80320000)
    'the server has no value for it yet (BadWaitingForInitialData)'
    """
    status = ua.StatusCode(ua.UInt32(without_flags(code)))
    words = _WORDS.get(status.name) or f"the server reports: {status.doc.rstrip('.')}"
    return f"{words} ({status.name})"


def explain(error: BaseException, url: str) -> str:
    """Why a server cannot be reached, and what to do."""
    match error:
        case Fault() | UserError():
            return str(error)
        case UaStatusCodeError():
            return f"{url}: {explain_status(error.code)}"
        case TimeoutError():
            return f"{url} did not answer in time; check the cable and the firewall, or raise timeout for a slow link"
        case ConnectionRefusedError():
            return f"nothing listens at {url}; check the address and port, and that the OPC UA server is running"
        case socket.gaierror():
            return f"the host name in {url} is not known; check its spelling, or give the IP address"
        case ConnectionError():
            return f"{url} closed the connection; check that it is an OPC UA server, is running, and the network holds"
    return f"the link to {url} failed: {str(error) or type(error).__name__}"
