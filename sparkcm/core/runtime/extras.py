"""Libraries that come with an extra, and not with sparkcm itself."""

from importlib.util import find_spec

from sparkcm.core.errors import SetupError

_LIBRARIES = {"xgboost": ("xgboost", "sklearn"), "plot": ("matplotlib",)}


def has_extra(extra: str) -> bool:
    return all(find_spec(library) for library in _LIBRARIES[extra])


def install_command(extra: str) -> str:
    return f"pip install 'sparkcm[{extra}]'"


def require_extra(extra: str, purpose: str) -> None:
    if not has_extra(extra):
        raise SetupError(
            f"{purpose} needs {_LIBRARIES[extra][0]}, on the driver and on every executor. "
            f"Install it with: {install_command(extra)}"
        )
