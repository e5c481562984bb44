"""The check for the packages that searching needs."""

from importlib.util import find_spec

from siruos.errors import SiruosError


def require_extra() -> None:
    """Say how to install the `automl` extra, if it is missing."""
    for module in ("lightgbm", "optuna", "pandas", "sklearn"):
        if find_spec(module) is None:
            raise SiruosError(f"Searching needs {module}: pip install 'siruos[automl]'.")
