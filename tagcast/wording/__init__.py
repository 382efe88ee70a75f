"""The one place where reasons become sentences. Nothing reads a sentence back."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from tagcast.reasons import Reason, Reasons
from tagcast.wording import advice, changes, connections, insight, refusals, status
from tagcast.wording.template import Templates

_MODULES = (status, refusals, advice, changes, connections, insight)
TEMPLATES: Templates = {code: template for module in _MODULES for code, template in module.TEMPLATES.items()}
_CODES = {code.value: code for code in TEMPLATES}
MAX_NAMED = 6  # tags in one sentence; the codes list them all


@lru_cache(maxsize=1024)
def describe(reasons: Reason | Reasons) -> str:
    """One reason or several, for people.

    >>> from tagcast.reasons import Cause, InputFault
    >>> describe((Reason(Cause.WARMING_UP, numbers=(3, 20)), Reason(InputFault.STALE, ("flow", "speed"))))
    'warming up: 3 of 20 lab results; stale: flow, speed'
    """
    if not isinstance(reasons, Reason):
        return "; ".join(map(describe, reasons))
    template, tags = TEMPLATES[reasons.code], reasons.tags
    if callable(template):
        return template(reasons)
    named = ", ".join(tags[:MAX_NAMED]) + (f" and {len(tags) - MAX_NAMED} more" if len(tags) > MAX_NAMED else "")
    return template.format(*reasons.numbers, tags=named, detail=reasons.detail)


def reason_from(message: Mapping[str, Any]) -> Reason:
    """The inverse of `Reason.message`."""
    tags, numbers = tuple(message.get("tags", ())), tuple(message.get("numbers", ()))
    return Reason(_CODES[message["code"]], tags, numbers, message.get("detail", ""))
