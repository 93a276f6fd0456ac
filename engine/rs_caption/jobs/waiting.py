from concurrent.futures import Future, wait
from typing import TypeVar

Value = TypeVar("Value")


def settled(future: Future[Value]) -> Future[Value]:
    """Waits in short spells, since on Windows Ctrl-C cannot break an endless wait."""
    while not wait([future], timeout=0.2).done:
        pass
    return future
