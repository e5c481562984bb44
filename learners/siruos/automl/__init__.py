"""Automatic search for imbalanced tables and for stream learners.

Searching needs the `automl` extra. Running a saved model does not.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from siruos.automl.estimator import ImbaML

__all__ = ["ImbaML"]


def __getattr__(name: str) -> object:
    if name != "ImbaML":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from siruos.automl.extra import require_extra

    require_extra()
    from siruos.automl.estimator import ImbaML

    return ImbaML
