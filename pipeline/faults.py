"""What a node raised, as the one line that ends a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy

from wakeline.pipeline.errors import InputError, NodeError, described


def node_error(name: str, cls: type, error: BaseException) -> NodeError:
    """The error of the node `name`, whose code is in the module of `cls`."""
    if isinstance(error, NodeError):  # of a node that this one stands in for
        return copy(error)
    if isinstance(error, InputError):
        return NodeError(f"{name}: {error}")
    if isinstance(error, OSError):
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
        return NodeError(f"{name}: {cause}")
    return NodeError(f"{name} failed: {described(error, cls.__module__)}")


@contextmanager
def blaming(name: str, cls: type) -> Iterator[None]:
    """Turn whatever is raised into a `node_error`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise node_error(name, cls, error) from error
