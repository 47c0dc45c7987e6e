"""Arguments that several commands take."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from kernsweep.locations import expanded


def add_grid(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="in Hydra's grammar")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep lists and ranges")
    parser.add_argument(
        "--config-dir",
        "-cd",
        action="append",
        type=expanded,
        default=[],
        metavar="DIR",
        help="a folder of configs that lies over ./conf",
    )


def add_stored_run(parser: ArgumentParser) -> None:
    parser.add_argument(
        "run",
        nargs="?",
        default="latest",
        metavar="RUN",
        help="an id or its prefix, latest (the default), latest~N, or another output directory",
    )
    parser.add_argument("--output-dir", default="outputs", metavar="DIR", help="default: outputs")


def output_dir(arguments: Namespace) -> Path:
    return expanded(arguments.output_dir)


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="device, device.index")


def add_json(parser: ArgumentParser, of: str) -> None:
    parser.add_argument("--json", action="store_true", help=f"print {of} as one JSON array")
