"""The HTML templates, and the filters that write numbers, durations and reasons in them."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tagcast.report.figures import number, share, spec_text
from tagcast.times import format_duration
from tagcast.wording import describe
from tagcast.wording.insight import rough_duration

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template: str, **values: Any) -> str:
    """Fills a file of `templates/`. Every value is escaped, so a tag's name cannot become markup."""
    return _environment().get_template(template).render(values)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # most runs write no HTML

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": number,
        "share": share,
        "duration": format_duration,
        "rough_duration": rough_duration,
        "describe": describe,
        "spec": spec_text,
    }
    return environment
