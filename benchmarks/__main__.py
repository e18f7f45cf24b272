"""Benchmark sklearn_corrnet against baselines, and print Markdown tables."""

import argparse
import re
from importlib import import_module

import sklearn_corrnet

from .options import Options

#: Each section is a module of this package that defines ``run_benchmarks(options)``.
SECTIONS = [
    "dependence",
    "measures",
    "networks",
    "graphical_lasso",
    "shapes",
    "scale",
    "startup",
    "clusters",
    "search",
    "growth",
    "selection",
    "quality",
    "calibration",
    "portfolio",
    "explorer",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "sections",
    nargs="*",
    choices=SECTIONS,
    metavar="section",
    help=f"any of {', '.join(SECTIONS)}; default: all",
)
parser.add_argument("--quick", action="store_true", help="use smaller inputs")
parser.add_argument(
    "--rows",
    default="",
    metavar="REGEX",
    help="run only the rows whose label contains a match of this regular expression",
)
parser.add_argument(
    "--skip-baselines",
    action="store_true",
    help="in tables with a speedup column, do not run the baseline",
)
arguments = parser.parse_args()
try:
    row_pattern = re.compile(arguments.rows)
except re.PatternError as error:
    parser.error(f"--rows must be a regular expression; got {arguments.rows}: {error}")
options = Options(arguments.quick, row_pattern, arguments.skip_baselines)

print(f"sklearn_corrnet {sklearn_corrnet.__version__} in {sklearn_corrnet.__path__[0]}")
for section in arguments.sections or SECTIONS:
    module = import_module(f"benchmarks.{section}")
    print(f"\n## {section}\n\n{module.__doc__}")
    module.run_benchmarks(options)
