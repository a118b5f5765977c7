"""`make bench`: prints a table of our times, those of what we are measured against, and the ratios."""

import argparse
import os
import platform
import sys
import tempfile
from pathlib import Path

from tests.lab.programs import ROOT

from . import survey, targets
from .measure import Bench

CASES = {
    case.__name__: case
    for case in (
        *(targets.site_1, targets.site_100, targets.taint, targets.smoke),
        *(targets.info, targets.latency, targets.clusters, survey.providers),
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="case", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--rounds", type=int)
    arguments = parser.parse_args()
    # Modules that run without Ansible inherit this.
    sys.path.append(str(ROOT / "collections"))
    print(
        f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}. Medians, with the range.\n"
    )
    print("| Work; what it is compared with | Ours | Theirs | Ratio | Target | |\n|---|---|---|---|---|---|")
    for case in [CASES[name] for name in arguments.cases or CASES]:
        with tempfile.TemporaryDirectory() as folder:
            case(Bench(Path(folder), arguments.rounds))


if __name__ == "__main__":
    main()
