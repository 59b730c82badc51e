"""`python -m tfhydro`, the same as the `tfhydro` command."""

import sys

from tfhydro.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
