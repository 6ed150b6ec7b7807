"""The benchmark suites: their studies, their runner and their report."""

from pathlib import Path

from animatgym.files import StrPath
from animatgym.suite.runner import Failure, bench
from animatgym.suite.studies import SUITES, get_study
from animatgym.suite.study import Condition, Study

__all__ = ["SUITES", "Condition", "Failure", "Study", "bench", "get_study", "report"]


def report(directory: StrPath) -> list[Path]:
    """Write a report into a `directory` that holds one suite's results, or several suites' folders.

    Returns the files: report.html, which stands alone; report.md, whose pictures are in figures/;
    and report.csv, runs.csv and claims.csv, with a line for each condition, run and claim.
    """
    from animatgym.suite.reporting import write_report  # it loads scipy and matplotlib

    return write_report(directory)
