"""Errors whose message is one line that a user can act on. The command line prints them without a traceback."""


class StreamforestError(Exception):
    """The base of every error that streamforest explains itself."""


class JobError(StreamforestError, ValueError):
    """The job's settings are wrong."""


class InputError(StreamforestError):
    """The input as a whole cannot be read. A single bad record is a dead letter instead."""


class BrokerError(StreamforestError):
    """Kafka is unreachable, or refused something that the job needs."""


class PassingError(BrokerError):
    """A broker is away, or the group is changing. A running job tries again."""


class ModelError(StreamforestError, ValueError):
    """A model's arrays do not describe a valid model."""
