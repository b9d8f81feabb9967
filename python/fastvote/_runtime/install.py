"""What is there only in the full package, and not in fastvote-runtime."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .._arrays.threads import register_with_threadpoolctl

_FULL = {"joblib", "narwhals", "scipy", "sklearn", "threadpoolctl", "tqdm"}


@contextmanager
def needing_full_package(name: str) -> Iterator[None]:
    """Around the imports behind a public name."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _FULL:
            raise
        raise ModuleNotFoundError(
            f"fastvote.{name} needs scikit-learn and other libraries. fastvote-runtime only loads compiled "
            "models; for the rest, run: pip uninstall fastvote-runtime && pip install fastvote",
            name=error.name,
        ) from error
    # The array functions work without it.
    with suppress(ModuleNotFoundError):
        register_with_threadpoolctl()
