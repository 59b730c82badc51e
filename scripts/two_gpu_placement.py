"""Compare ways to use the GPUs, or two logical CPUs without them. Options are NAME=VALUE."""

import sys

from tfhydro.cli.main import main
from tfhydro.devices.allocation import gpu_memories

logical = [] if len(gpu_memories()) >= 2 else ["--virtual_devices=2"]
sys.exit(main(["bench", "--check", "--steps=3", *logical, *sys.argv[1:]]))
