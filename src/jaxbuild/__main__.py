"""Starts the command line as a program."""

import gc


def run() -> None:
    # What imports make lives to the end. Searching it for garbage takes a third of a short command.
    gc.set_threshold(50_000)
    from jaxbuild.cli import main

    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
