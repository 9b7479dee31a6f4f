import contextlib
import os
import sys

from l2tlab.core.forks import SERVER, Forked

if __name__ == "__main__":
    if address := os.environ.pop(SERVER, None):
        forked = None
        with contextlib.suppress(OSError):  # without its server, a job merely starts more slowly
            forked = Forked(address, ["l2tlab", *sys.argv[1:]])
        if forked:
            forked.stand_in()
    from l2tlab.cli import main

    main()
