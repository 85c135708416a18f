"""The command line's subcommands, options and help."""

from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter

from kvsim.units import parse_share
from kvsim.version import __version__


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="kvsim", description="A KV-cache serving simulator.")
    parser.add_argument("--version", action="version", version=f"kvsim {__version__}")
    commands = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )

    def command(name: str, about: str, *examples: str) -> ArgumentParser:
        lines = "".join(f"  kvsim {name} {example}".rstrip() + "\n" for example in examples)
        return commands.add_parser(
            name,
            help=about,
            description=about,
            epilog=f"examples:\n{lines}",
            formatter_class=RawDescriptionHelpFormatter,
        )

    run = command(
        "run",
        "replay a trace: hit rate by tier, latency, and why tokens missed",
        "",
        "--trace trace.jsonl --set workers=4 --set tiers.ssd.capacity=500GB",
        "fleet.yaml --set router=cache_aware --json",
    )
    run.add_argument("config", nargs="?", metavar="CONFIG", help="a YAML file of settings")
    _add_settings(run)
    _add_out(run)

    audit = command(
        "audit",
        "read API logs: the bill, why each miss missed, and what to change",
        "",
        "~/.codex/sessions --out audit",
        "requests.jsonl --fail-under 0.9",
    )
    about = "files or folders; default: your Claude Code transcripts"
    audit.add_argument("paths", nargs="*", metavar="PATH", help=about)
    audit.add_argument("--config", metavar="FILE", help="a YAML file of settings")
    _add_set(audit)
    _add_out(audit)
    about = "exit with status 1 below this hit rate, such as 0.9 or 90%%"
    audit.add_argument("--fail-under", type=_share, metavar="HIT_RATE", help=about)

    plan = command(
        "plan",
        "hit rate against capacity and TTL, and the cheapest set-up that meets your targets",
        "--trace trace.jsonl",
        "--trace trace.jsonl --set targets.hit_rate=0.3 --set targets.ttft_p99=8s --out plan",
    )
    plan.add_argument("config", nargs="?", metavar="CONFIG", help="a YAML file of settings")
    _add_settings(plan)
    _add_out(plan, tables=False)

    sweep = command(
        "sweep",
        "replay every combination of some settings; the same command resumes it",
        "configs/sweep-ssd-size.yaml --trace trace.jsonl --out ssd",
        "--set sweep.workers=4,8 --set sweep.router=sticky,round_robin --out routers",
    )
    sweep.add_argument(
        "config", nargs="?", metavar="CONFIG", help="a YAML file with a `sweep` section"
    )
    _add_settings(sweep)
    _add_out(sweep)
    sweep.add_argument("--dry-run", action="store_true", help="check and list the points; run none")
    where = sweep.add_mutually_exclusive_group()
    where.add_argument(
        "--jobs", type=int, metavar="N", help="processes; default: one for each core"
    )
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")

    report = command("report", "write one HTML page with pictures of saved results", "ssd")
    report.add_argument("folder", metavar="DIR", help="a folder that --out made")
    report.add_argument("--out", type=_path, metavar="FILE", help="default: DIR/report.html")
    report.add_argument("--overwrite", action="store_true", help="replace --out if it exists")

    calibrate = command(
        "calibrate",
        "measure this machine's disk, host memory and GPU, for `gpu` and the tiers",
        "--disk /mnt/nvme --out box.json",
        "--model HuggingFaceTB/SmolLM2-135M-Instruct",
    )
    option = calibrate.add_argument
    option(
        "--out", type=_path, default="calibration.json", metavar="FILE", help="default: %(default)s"
    )
    option("--profile", metavar="FOLDER", help="fit to these operator timings, and measure nothing")
    option("--disk", metavar="FOLDER", help="a folder on the disk; default: your cache folder")
    option("--device", help="cpu, cuda:0, ...; default: CUDA where there is one")
    option("--model", help="also time this Hugging Face model's prefill and decode")
    option("--size", default="4GB", help="of the file that the disk is measured with; default: 4GB")
    option("--seconds", type=float, default=5.0, help="how long to keep the disk busy; default: 5")
    _add_json(calibrate)
    command("schema", "print the JSON Schema of config files, for editors", "> schema.json")
    return parser


def _path(text: str) -> str:
    """An unset shell variable must not stand for the working folder."""
    if not text:
        raise ArgumentTypeError("the path is empty")
    return text


def _share(text: str) -> float:
    try:
        return parse_share(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _add_settings(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--trace",
        metavar="PATH",
        help="a trace file, or a generated workload: coding_agent (the default), chat, document_qa",
    )
    _add_set(parser)


def _add_set(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change one setting, by its dotted key; repeatable",
    )
    _add_json(parser)


def _add_out(parser: ArgumentParser, tables: bool = True) -> None:
    parser.add_argument("--out", type=_path, metavar="DIR", help="save the results in this folder")
    if tables:
        parser.add_argument("--csv", action="store_true", help="save them as CSV too")
    parser.add_argument("--overwrite", action="store_true", help="replace other results in DIR")


def _add_json(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object and nothing else"
    )
