"""The `kvsim` command. Each subcommand is a thin call of one function in `import kvsim`."""

import os
import sys
from collections.abc import Sequence

from kvsim.cli.parser import build_parser
from kvsim.errors import InputError, printable


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    from kvsim.cli import commands

    try:
        status: int | None = getattr(commands, arguments.command)(arguments)
        sys.stdout.flush()
    except InputError as error:
        print(f"kvsim: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has all it wants. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status or 0
