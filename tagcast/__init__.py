"""An open soft sensor for process plants."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tagcast.evaluation import Evaluation, Evaluations, evaluate

__all__ = ["Evaluation", "Evaluations", "evaluate"]


def __getattr__(name: str) -> Any:
    """Loads the numerical libraries only on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'tagcast' has no attribute {name!r}")
    from tagcast import evaluation

    return getattr(evaluation, name)
