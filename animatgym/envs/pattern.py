"""Pattern generation: so many ones, then so many zeros, with no input (Husbands et al., 5.1)."""

from __future__ import annotations

import numpy as np
from gymnasium import spaces

from animatgym import checks
from animatgym.envs.base import MAX_STEPS, KernelEnv
from animatgym.envs.dynamics import Dynamics, state
from animatgym.fixed import read_only
from animatgym.lanes import Fields, Lanes, Params, Rows, cast, kernel, record, where

# `recent` holds the last 32 outputs, the newest in bit 0, for the picture.
STATE = state(phase="u4", matches="u4", recent="u4")


@kernel
def start(p: Params, s: Fields, seed: Lanes) -> None:
    """Every episode is the same."""


@kernel
def advance(p: Params, s: Fields, action: Rows) -> tuple[Lanes, bool, Lanes]:
    output = action[0] > 0
    match = output == (s.phase < cast(p.ones, np.uint32))
    s.phase = where(s.phase + 1 == cast(p.period, np.uint32), 0, s.phase + 1)
    s.matches += cast(match, np.uint32)
    s.recent = s.recent << 1 | cast(output, np.uint32)
    return where(match, p.reward, 0.0), False, s.matches == cast(p.steps, np.uint32)


@kernel
def sense(p: Params, s: Fields, element: Lanes) -> Lanes:
    return cast(0, np.float32)


class Pattern(KernelEnv):
    """Produce `ones` ones and then `zeros` zeros, over and over, for `steps` steps.

    Observation: always 0, so any clock must be the controller's own.
    Action: one number in -1..1; above 0 means one.
    Reward: 1 / steps for each step that matches.
    End: truncated after `steps`, with `info["is_success"]` if every step matched.

    Args:
        ones: the length of each run of ones.
        zeros: the length of each run of zeros.
        steps: the length of an episode.
        render_mode: None or "rgb_array".
    """

    dynamics = Dynamics(STATE, start, advance, sense)

    def __init__(
        self, ones: int = 10, zeros: int = 4, *, steps: int = 200, render_mode: str | None = None
    ) -> None:
        ones = checks.whole("ones", ones, 1, MAX_STEPS)
        period = ones + checks.whole("zeros", zeros, 1, MAX_STEPS)
        steps = checks.whole("steps", steps, 1, MAX_STEPS)
        super().__init__(
            record(ones=ones, period=period, steps=steps, reward=1 / steps),
            spaces.Box(-1, 1, (1,), np.float32),
            spaces.Box(-1, 1, (1,), np.float32),
            steps=steps,
            render_mode=render_mode,
        )

    def _follow_steps(self) -> None:
        super()._follow_steps()
        self.params["steps"] = self.steps
        self.params["reward"] = 1 / self.steps

    @property
    def target(self) -> np.ndarray:
        """The output that each step asks for."""
        p = self.params
        return read_only(np.arange(p["steps"]) % p["period"] < p["ones"])

    def draw(self) -> np.ndarray:
        """The last 32 steps: the target in white, above the output in orange."""
        ago = np.arange(31, -1, -1)
        step = int(self.state["step"]) - 1 - ago
        picture = np.full((2, 32, 3), 40, np.uint8)
        picture[0, (step >= 0) & (step % self.params["period"] < self.params["ones"])] = 255
        picture[1, int(self.state["recent"]) >> ago & 1 == 1] = (230, 159, 0)
        return picture.repeat(48, axis=0).repeat(12, axis=1)
