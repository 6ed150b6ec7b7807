"""A policy's trials as a table with a row for each step."""

from animatgym.recording.recorder import record
from animatgym.recording.table import ColumnTable, StepTable

__all__ = ["ColumnTable", "StepTable", "record"]
