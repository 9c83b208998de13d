"""Run `python -m torchbandit.offline --help`."""

import sys

if __name__ == "__main__":
    from torchbandit.cli.offline import main

    sys.exit(main(sys.argv[1:]))
