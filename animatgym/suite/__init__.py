"""The benchmark suites: their studies, their runner and their report."""

from animatgym.suite.runner import Failure, bench
from animatgym.suite.studies import SUITES, get_study
from animatgym.suite.study import Condition, Study

__all__ = ["SUITES", "Condition", "Failure", "Study", "bench", "get_study"]
