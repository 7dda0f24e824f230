"""Turns kafka-python's exceptions into one line."""

from collections.abc import Iterator
from contextlib import contextmanager

from kafka.errors import KafkaError, KafkaTimeoutError

from streamforest.errors import BrokerError, PassingError
from streamforest.runtime.kafka.offsets import PASSING_ERRORS


def broker_error(action: str, error: BaseException) -> BrokerError:
    """The exception's own text is left out, since it can quote whole requests and settings."""
    if isinstance(error, KafkaTimeoutError):
        return PassingError(f"could not {action}: no answer in time")
    description = " ".join((getattr(error, "description", None) or "").split()).split(". ")[0].rstrip(".")
    kind = PassingError if isinstance(error, PASSING_ERRORS) else BrokerError
    return kind(f"could not {action}: {type(error).__name__}" + (f" ({description})" if description else ""))


@contextmanager
def trying_to(action: str) -> Iterator[None]:
    try:
        yield
    except KafkaError as error:
        raise broker_error(action, error) from None
