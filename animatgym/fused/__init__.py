"""The fused rollout: one compiled loop for any KernelEnv and any KernelEncoding."""

from animatgym.fused.loop import Observer, Stage, trials
from animatgym.fused.pair import Pair, bare, fuse, usable_width

__all__ = ["Observer", "Pair", "Stage", "bare", "fuse", "trials", "usable_width"]
