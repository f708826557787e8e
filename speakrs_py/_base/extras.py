"""Optional dependencies."""

from importlib import import_module

from speakrs_py.errors import SpeakrsError


def require(extra: str, *modules: str) -> None:
    for module in modules:
        try:
            import_module(module)
        except ImportError as error:
            raise SpeakrsError(
                f"this needs {module}, which comes with the `{extra}` extra: "
                f'in the speakrs-py folder, run pip install ".[{extra}]"'
            ) from error
