"""The `kvsim` command. Each subcommand is a thin call of one function in `import kvsim`."""

import sys
from collections.abc import Sequence

from kvsim.cli.output import open_streams, printing
from kvsim.cli.parser import build_parser
from kvsim.errors import InputError, printable
lazy from kvsim.cli import commands


def main(argv: Sequence[str] | None = None) -> int:
    try:
        open_streams()
        with printing():  # --help
            arguments = build_parser().parse_args(argv)
        return getattr(commands, arguments.command)(arguments) or 0
    except (InputError, OSError) as error:
        print(f"kvsim: {printable(str(error))}", file=sys.stderr)
        return 2
    except MemoryError:
        print("kvsim: out of memory; give it more, or use a smaller input", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
