"""What a table of sentences looks like."""

from collections.abc import Callable, Mapping
from enum import StrEnum

from tagcast.reasons import Reason

# Text may hold {tags}, {detail}, and {0}, {1} and so on for the reason's numbers.
Templates = Mapping[StrEnum, str | Callable[[Reason], str]]
