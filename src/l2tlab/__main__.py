import os
import sys

from l2tlab.core.forks import SERVERS, Forked

if __name__ == "__main__":
    for address in filter(None, os.environ.pop(SERVERS, "").split(os.pathsep)):
        try:
            forked = Forked(address, ["l2tlab", *sys.argv[1:]])
        except OSError:  # a job that no server takes merely starts more slowly
            continue
        forked.stand_in()
    from l2tlab.cli import main

    main()
