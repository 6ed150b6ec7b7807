"""`record`, which chooses the loop and puts the tables together."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Sequence, Sized

import gymnasium as gym
import numpy as np

from animatgym import checks
from animatgym.controllers.base import Trials
from animatgym.controllers.kernels import KernelController
from animatgym.envs.base import KernelEnv
from animatgym.envs.resets import ResetOptions, Resets, Varied, default_settings, with_defaults
from animatgym.episodes import Source, as_seeds
from animatgym.episodes.loop import counted, fused_with
from animatgym.episodes.players import AnyPolicy
from animatgym.episodes.source import Given
from animatgym.evolve.evaluation import successes
from animatgym.evolve.named import get_task
from animatgym.evolve.tasks import Task
from animatgym.meter import check_not_held_out
from animatgym.overrides import overrides
from animatgym.recording import naming
from animatgym.recording.notebook import Notebook
from animatgym.recording.table import ColumnTable, StepTable
from animatgym.recording.tape import Taping

MAX_BYTES = 2 * 10**9
MAX_TRIALS = 2**20


def record(
    task: Task | str | gym.Env,
    policy: AnyPolicy,
    seeds: Iterable[int] = range(8),
    *,
    options: ResetOptions = None,
    columns: Sequence[str] | None = None,
    max_bytes: int = MAX_BYTES,
) -> StepTable:
    """Play a trial for each seed, and return a table with a row for each step.

    A row has `trial`, `seed` and `step`; the env's state or observation from before the step; the
    policy's named values and its action, which followed from that; and the `reward`, `success` and
    info that the step gave. `table.trials` has a row for each trial.

    Args:
        task: a Task, a task's name, a Gymnasium id, or an env.
        policy: anything that `score` takes.
        seeds: for `env.reset`.
        options: for `env.reset`, as for `rollout`. They go over the task's `reset_options`.
        columns: the names to keep beside the first three, or patterns such as "action_*". By
            default, all.
        max_bytes: the largest table that is allowed.
    """
    own = get_task(task) if isinstance(task, Task | str) else None
    source = own.source if own else Given(task)  # type: ignore[arg-type]
    limit = checks.whole("max_bytes", max_bytes, 1, 2**62)
    if isinstance(seeds, Sized):  # before they take any memory
        checks.whole("the number of seeds", len(seeds), 1, MAX_TRIALS)
    seed_array = as_seeds(seeds)
    checks.whole("the number of seeds", len(seed_array), 1, MAX_TRIALS)
    check_not_held_out(seed_array)
    resets = Resets.of(options, source.example, len(seed_array))
    wanted = naming.Wanted(columns)

    recorder: Taping | Notebook
    pair = fused_with(source, policy)
    if pair and not overrides(policy, KernelController, "named_values"):
        assert isinstance(policy, KernelController)
        recorder = Taping(pair, policy, wanted)
    else:
        recorder = Notebook(source, policy, wanted)
    fields = _scalar_fields(source)
    table, result = recorder.run(seed_array, resets, fields, limit)
    counted(result)

    lengths = result.steps[0]
    numbered = np.arange(len(lengths), dtype=naming.INDEX["trial"])
    firsts = np.cumsum(lengths) - lengths
    trials = {
        "trial": numbered,
        "seed": seed_array.copy(),
        "return": result.returns[0],
        "steps": lengths,
        "success": (successes(own, result) if own else result.successes)[0],
    }
    used = with_defaults(default_settings(source.example), seed_array, resets)
    trials |= {f"option_{name}": values for name, values in _options(used).items()}
    trials |= {f"start_{name}": table[name][firsts] for name in recorder.of_env}
    trials |= _ends(source, fields, result, wanted)
    index = {
        "trial": numbered.repeat(lengths),
        "seed": seed_array.repeat(lengths),
        "step": (np.arange(lengths.sum()) - firsts.repeat(lengths)).astype(naming.INDEX["step"]),
    }
    return StepTable(index | table, ColumnTable(trials))


def _scalar_fields(source: Source) -> list[str]:
    """Those of a kernel env's state that are one number each."""
    core = source.example.unwrapped
    if source.vector_env or not isinstance(core, KernelEnv):
        return []
    layout = core.dynamics.state
    return [name for name in layout.names or () if name != "step" and not layout[name].shape]


def _ends(
    source: Source, fields: list[str], result: Trials, wanted: naming.Wanted
) -> dict[str, np.ndarray]:
    """The state after the last step, which is in no row."""
    core = source.example.unwrapped
    if result.measures is None or not isinstance(core, KernelEnv):
        return {}
    ends = zip(fields, result.measures[0].T, strict=True)
    return {f"end_{k}": x.astype(core.dynamics.state[k]) for k, x in ends if wanted(k)}


def _options(resets: Resets | None) -> dict[str, np.ndarray]:
    """Each option's value in each trial: numbers, with NaN where it was not given, or objects."""
    if resets is None:
        return {}
    settings = resets.settings
    columns = {}
    if isinstance(settings, Varied):
        columns = {name: values[resets.which] for name, values in settings.arrays.items()}
        resets = Resets([settings.common], np.zeros_like(resets.which))
    for name in dict.fromkeys(name for setting in resets.settings for name in setting):
        given = [setting.get(name, np.nan) for setting in resets.settings]
        plain = all(isinstance(value, numbers.Real) for value in given)
        columns[name] = (np.array(given) if plain else np.fromiter(given, object))[resets.which]
    return columns
