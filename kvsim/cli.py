"""The `kvsim` command. Each subcommand is a thin call of one function in `import kvsim`."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence

import kvsim
from kvsim.errors import InputError, printable

_RUN_EXAMPLES = """\
examples:
  kvsim run
  kvsim run --trace trace.jsonl --set workers=4 --set tiers.ssd.capacity=500GB
  kvsim run fleet.yaml --set router=cache_aware --json
"""


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.command(arguments)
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
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kvsim", description="A KV-cache serving simulator.")
    parser.add_argument("--version", action="version", version=f"kvsim {kvsim.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    about = "replay a trace: hit rate by tier, latency, and why tokens missed"
    run = commands.add_parser(
        "run",
        help=about,
        description=about,
        epilog=_RUN_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    run.set_defaults(command=_run)
    run.add_argument("config", nargs="?", metavar="CONFIG", help="a YAML file of settings")
    run.add_argument(
        "--trace",
        metavar="PATH",
        help="a trace file, or a generated workload: coding_agent (the default), chat, document_qa",
    )
    run.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change one setting, by its dotted key; repeatable",
    )
    run.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
    return parser


def _run(arguments: argparse.Namespace) -> None:
    # The process ends with this run, so collecting garbage, then or before, would be wasted.
    gc.disable()
    atexit.register(gc.freeze)
    from kvsim.config.loading import parse_overrides
    from kvsim.report.progress import progress_bar

    trace = {} if arguments.trace is None else {"trace": arguments.trace}
    with progress_bar("Replaying") as progress:
        overrides = parse_overrides(arguments.set)
        result = kvsim.run(arguments.config, trace, *overrides, progress=progress)
    if arguments.json:
        print(result.to_json())
    else:
        from kvsim.report.terminal import print_summary

        print_summary(result.summary)
