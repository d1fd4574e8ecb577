import pytest

from jgibbs.cli import main


def run(*arguments):
    """The exit status of `jgibbs ARGUMENTS`."""
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code
