"""How long work tells its caller how far it is."""

from collections.abc import Callable

Progress = Callable[[float, float], None]
"""Is told how much is done, and of how much."""


def quiet(done: float, total: float) -> None:
    """The `Progress` that shows nothing."""
