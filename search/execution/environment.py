"""Ray takes many of its settings from environment variables."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def variables(values: Mapping[str, str | None]) -> Iterator[None]:
    """Set these, or unset them with None, and put them back afterwards. Others are left alone."""
    before = {name: os.environ.get(name) for name in values}
    _set(values)
    try:
        yield
    finally:
        _set(before)


def import_ray(*, joining: bool) -> None:
    """Under `uv run`, Ray would upload the working folder to a cluster. It decides on import."""
    name = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
    joining = joining or bool(os.environ.get("RAY_ADDRESS"))
    with variables({name: os.environ.get(name, "0")} if joining else {}):
        import ray  # noqa: F401


def _set(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
