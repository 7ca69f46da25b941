"""The `tune` command. See docs/commands.md."""

from tuner.cli.commands import main

__all__ = ["main"]
