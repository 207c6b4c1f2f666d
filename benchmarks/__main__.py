"""lossmap beside its peers, as one table. Answers are compared before any time counts."""

import argparse
from importlib import import_module

from benchmarks import surfaces
from benchmarks.timing import COLUMNS, line
from lossmap_kernels.backends import Backend, explain_auto, probe

OWN_MODULES = ("default_calls", "fitting", "networks", "http_rows", "gpu")
PARTS = ("named", "larger", "shapes", "seeded", "small", *OWN_MODULES, "streaming")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
parser.add_argument(
    "--seed", type=int, default=0, help="for the drawn formulas, losses, sizes and precisions"
)
parser.add_argument("--draws", type=int, default=24)
parser.add_argument(
    "--every-draw", action="store_true", help="list each draw, not only the mean and the worst"
)
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"unknown part {unknown.pop()!r}")

print(explain_auto(), end="\n\n")
print(f"| {' | '.join(COLUMNS)} |", "| --- " * len(COLUMNS) + "|", sep="\n")
for part in options.parts or PARTS:
    if part == "streaming":
        print("", surfaces.streaming(), sep="\n")
    elif part != "gpu" or isinstance(probe("cuda"), Backend):
        if part == "seeded":
            rows = surfaces.seeded(options.seed, options.draws, options.every_draw)
        else:
            rows = (
                import_module(f"benchmarks.{part}").measure()
                if part in OWN_MODULES
                else getattr(surfaces, part)()
            )
        for row in rows:
            print(line(row), flush=True)
