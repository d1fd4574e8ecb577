"""The ways in which jgibbs says no."""


class InputError(ValueError):
    """A setting, a file or a user's part is invalid. The command exits with status 2."""


class UntrustedError(RuntimeError):
    """A computation ran, but its result cannot be trusted. The command exits with status 1."""


class UntrustedWarning(UserWarning):
    """Part of a result is missing or too rough. The command exits with status 1."""
