"""The three ways in which work goes wrong."""


class InputError(ValueError):
    """The call or its input is wrong. The message names the cause; the command exits with status 2."""


class Failure(RuntimeError):
    """Sound input, but the work could not be finished. The command exits with status 1."""


class Unreadable(Exception):
    """One recording cannot be used. It becomes a reject, and the rest go on."""
