"""`python -m benchmarks [NAME ...]` times every interface, and writes benchmarks/speed/NAME.md.

Run it on a quiet machine with two cores or more. It needs the extras `bench` and `torch`.
"""

import subprocess
import sys
from pathlib import Path

NAMES = (
    "evaluate",
    "citrus",
    "interfaces",
    "populations",
    "evolution",
    "bib",
    "analysis",
    "show",
    "suite",
    "gradients",
    "lesions",
)

if __name__ == "__main__":
    folder = Path(__file__).parent / "speed"
    folder.mkdir(exist_ok=True)
    for name in sys.argv[1:] or NAMES:
        # A process each, since some pin themselves to a core or load JAX.
        table = subprocess.check_output([sys.executable, "-m", f"benchmarks.{name}"], text=True)
        (folder / f"{name}.md").write_text(table)
        print(f"## {name}\n\n{table}", flush=True)
