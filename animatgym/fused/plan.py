"""How trials are put into lanes. No choice here changes a result."""

from __future__ import annotations

from typing import NamedTuple

from animatgym.lanes import WIDTH, WIDTHS
from animatgym.lanes.widths import check_width

WIDE = max(WIDTHS)
#: Each kind of lanes takes seconds to compile, so fewer trials than this keep to the usual kind.
WORTH_WIDE = 256
WORTH_MIXING = 32
#: A genome in each lane takes `WIDTH` times the memory.
MOST_MIXED_GENES = 2**17
#: With more rows of memory than this, a step has work enough to overlap, and two blocks would only
#: push each other out of the cache.
MOST_ROWS_FOR_TWO = 300
#: The longer a job, the more of its trials refill a lane, and the longer the last one runs alone.
JOBS_FOR_A_BLOCK = 2


class LaneKind(NamedTuple):
    """The kind of lanes, each of which has its own compiled loop."""

    width: int = WIDTH
    mixed: bool = False  # whether each lane has its own genome


USUAL = LaneKind()


def lanes_for(genomes: int, trials: int, may_mix: bool, width: int | None) -> LaneKind:
    """For so many genomes on so many trials each, with a `width` if the user has set one."""
    mixed = may_mix and 2 * trials <= WIDTH and genomes * trials >= WORTH_MIXING
    # A wide block takes as long as 1.5 others, however few of its lanes are in use.
    fills = trials > WIDTH and not WIDE < trials <= WIDE + WIDTH
    wide = fills and genomes * trials >= WORTH_WIDE
    return LaneKind(width or (WIDE if wide else WIDTH), mixed)


def job_size(items: int, blocks: int, width: int) -> int:
    """How many items a block takes at a time, if so many blocks share them."""
    jobs = 1 if blocks == 1 else JOBS_FOR_A_BLOCK * blocks
    return -(-items // (jobs * width)) * width


def usable_width(width: int | None, fused: bool) -> int | None:
    """`width`, or a ValueError if it is not one of the widths or would be ignored."""
    if width is None:
        return None
    width = check_width(width)
    if not fused:
        raise ValueError(
            f"width={width} is for the fused rollout, which needs a kernel env with no wrappers "
            "and a controller made of kernels: leave `width` out"
        )
    return width
