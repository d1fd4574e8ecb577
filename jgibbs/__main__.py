"""The entry point of the `jgibbs` program."""

import atexit
import gc

from jgibbs import cli


def main() -> None:
    # Imports and tracing make many lasting objects, which the collector need not keep visiting.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    cli.main()


if __name__ == "__main__":
    main()
