"""The ways in which work goes wrong."""


class InputError(ValueError):
    """The call or its input is wrong. The message names the cause; the command exits with status 2."""


class Failure(RuntimeError):
    """Sound input, but the work could not be finished. The command exits with status 1."""


class Unreadable(Exception):
    """One recording cannot be used. It becomes a reject, and the rest go on."""


class Transient(Unreadable):
    """The cause may lie with the machine and not the recording, so it is never stored, and the next run tries again."""


class Damaged(InputError):
    """A file that thinslice stored is not as it was written. The message names the file and the remedy."""
