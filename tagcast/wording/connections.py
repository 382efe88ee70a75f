"""Sentences about connections and their tags."""

from tagcast.reasons.connections import LinkState
from tagcast.wording.template import Templates

TEMPLATES: Templates = {
    LinkState.NOT_CONNECTED_YET: "not connected yet",
}
