"""The `tfhydro` command: one thin module for each subcommand."""
