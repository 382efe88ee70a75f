"""The scripts and styles that the report embeds and the page serves."""

from importlib.util import find_spec
from pathlib import Path

STATIC = Path(__file__).parent / "static"


def plotly_script() -> Path:
    """plotly.js as its wheel ships it. The Python half is not imported."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("the package plotly is not installed")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"
