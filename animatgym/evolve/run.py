"""A run of evolution in a folder: best.json, log.csv, and checkpoint.json to resume from."""

from __future__ import annotations

import csv
import dataclasses
import functools
import io
import json
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from animatgym import checks, files
from animatgym.controllers import Controller
from animatgym.episodes import check_fit
from animatgym.evolve import grid
from animatgym.evolve.choice import METHODS, default_name
from animatgym.evolve.method import Generation
from animatgym.evolve.normalization import normalize
from animatgym.evolve.tasks import Task, trusted_wrappers, with_env_options

BEST, LOG, CHECKPOINT = FILES = "best.json", "log.csv", "checkpoint.json"
SAVE_SECONDS = 5.0
_BUDGETS = "evaluations", "generations"


@dataclasses.dataclass
class Settings:
    """All that decides a run's result. None stands for the default."""

    task: str
    controller: str | None = None
    method: str | None = None
    seed: int | None = None
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    env_options: dict[str, Any] = dataclasses.field(default_factory=dict)
    #: The budget. A run stops after the generation that reaches either.
    evaluations: int | None = None
    generations: int | None = None
    wrappers: list[str] | None = None
    trials: int | None = None
    normalize: bool | None = None
    envpool: bool | None = None

    def command(self) -> str:
        """The command line that makes this run."""
        words = ["animatgym", "evolve", self.task]
        for name, value in dataclasses.asdict(self).items():
            if isinstance(value, dict):
                flag = "--" + name.removesuffix("s").replace("_", "-")
                words += [
                    word for item in value.items() for word in (flag, "{}={!r}".format(*item))
                ]
            elif isinstance(value, list):
                words += [word for item in value for word in ("--wrapper", item)]
            elif isinstance(value, bool):
                words += [f"--{name}"] * value
            elif name != "task" and value is not None:
                words += [f"--{name}", str(value)]
        return shlex.join(words)

    def make_task(self) -> Task:
        if self.envpool and self.wrappers:
            raise ValueError("--wrapper cannot reach the envs of --envpool: give only one")
        task = with_env_options(self.task, self.env_options, self.wrappers or ())
        if self.trials is not None:
            task = dataclasses.replace(task, trials=self.trials)
        if self.envpool:
            pool = functools.partial(_envpool, task.source.name, dict(task.env_options))
            task = dataclasses.replace(task, vector_env=pool)
        return task


def _envpool(id: str, options: dict[str, Any], count: int) -> Any:
    try:
        import envpool
    except ImportError:
        raise ValueError("--envpool needs EnvPool: pip install 'animatgym[envpool]'") from None
    return envpool.make_gymnasium(id, num_envs=count, **options)


class Run:
    """A method with its settings and its log. `into` runs it until it is solved or spent."""

    def __init__(
        self,
        settings: Settings,
        workers: int | None = None,
        all_options: dict[str, Any] | None = None,
        normalization: dict[str, Any] | None = None,
    ) -> None:
        self.task = settings.make_task()
        self.encoding = self.task.encoding(settings.controller, **all_options or settings.options)
        check_fit(self.task.example, self.encoding)  # where the policy is scored in the end
        if normalization:
            self.encoding = self.encoding.normalized(**normalization)
        elif settings.normalize:
            self.encoding = normalize(self.task, self.encoding)
        method = checks.one_of("method", settings.method or default_name(self.encoding), METHODS)
        self.settings = settings = dataclasses.replace(
            settings, controller=self.encoding.name, method=method, seed=settings.seed or 0
        )
        for name in _BUDGETS:
            if getattr(settings, name) is not None:
                checks.whole(name, getattr(settings, name), 1, 10**12)
        if settings.evaluations is None and settings.generations is None:
            if method == "racing":
                settings.evaluations = (
                    2_000_000 if self.task.source.fused(self.encoding) else 20_000
                )
            else:
                settings.generations = grid.CAP if method == "grid" else 50
        sharing = {} if method == "grid" else {"workers": workers}
        self.method = METHODS[method](self.task, self.encoding, seed=settings.seed, **sharing)
        self.last: Generation | None = None
        self._log: list[list[Any]] = []

    @classmethod
    def resume(cls, folder: Path, given: Settings, workers: int | None = None) -> Run:
        """The run in this folder. `given` may set a new budget, and must agree in all else."""
        path = folder / CHECKPOINT
        if not path.is_file():
            raise ValueError(f"there is no run to resume in {folder}")
        data = files.read(path, "checkpoint")
        if data["version"] == 1:
            data["normalization"] = None
        try:
            stored = Settings(**data["settings"])
            if given.evaluations is not None or given.generations is not None:
                stored.evaluations, stored.generations = given.evaluations, given.generations
            # The user has typed these, so the file does not choose what is imported.
            if given.task != stored.task:
                raise ValueError(f"the run to resume has task {stored.task!r}, not {given.task!r}")
            if given.wrappers != stored.wrappers:
                trusted_wrappers(stored.wrappers or ())
            run = cls(stored, workers, data["all_options"], data["normalization"])
            run._check_agrees(given)
            run.method.restore(data["method"])
            best = run.encoding.from_data(data["last"].pop("best"))
            run.last, run._log = Generation(**data["last"], best=best), list(data["log"])
            if len(run._log) > 1 and run._share(*run._log[-2][:2]) >= 1:
                raise ValueError(f"the run in {folder} has gone past that budget already")
        except (AttributeError, IndexError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is not a whole checkpoint ({error!r})") from None
        return run

    @property
    def identity(self) -> dict[str, Any]:
        """The settings, with every default of the controller written out, less the budget."""
        named = dataclasses.asdict(self.settings) | {"options": self.encoding.options}
        return json.loads(json.dumps({k: v for k, v in named.items() if k not in _BUDGETS}))

    def _check_agrees(self, given: Settings) -> None:
        for name, ours in self.identity.items():
            theirs = getattr(given, name)
            if isinstance(ours, dict):
                ours = {key: ours.get(key) for key in theirs}
            if theirs is not None and theirs != ours:
                raise ValueError(f"the run to resume has {name} {ours!r}, not {theirs!r}")

    def _share(self, generation: int, evaluations: int) -> float:
        used = (evaluations, self.settings.evaluations), (generation, self.settings.generations)
        return max(count / limit for count, limit in used if limit)

    @property
    def spent(self) -> float:
        """The share of the budget that has been used."""
        return self._share(self.last.generation, self.last.evaluations) if self.last else 0.0

    def into(self, folder: Path) -> Iterator[Generation]:
        """Evolve, saving into `folder` every few seconds. Call `save` once more at the end."""
        due = 0.0
        while self.spent < 1 and not (self.last and self.last.solved):
            record = next(self.method)
            self._log.append([*record[:4], *record.details.values()])
            self.last = record
            if (start := time.monotonic()) >= due:
                self.save(folder)
                due = start + max(SAVE_SECONDS, 50 * (time.monotonic() - start))
            yield record

    def policy(self) -> Controller:
        """The best so far."""
        assert self.last
        policy = self.encoding.build(self.last.best)
        policy.task = self.settings.task
        policy.notes = {
            "command": self.settings.command(),
            "env_options": self.settings.env_options,
            "wrappers": self.settings.wrappers or [],
        }
        return policy

    def save(self, folder: Path, *, mid_generation: bool = False) -> None:
        """Write the three files. In mid-generation, the earlier checkpoint is the one to keep."""
        if self.last is None:
            return
        self.policy().save(folder / BEST)
        text = io.StringIO()
        csv.writer(text).writerows([[*Generation._fields[:4], *self.last.details], *self._log])
        files.write_atomically(folder / LOG, text.getvalue())
        if not mid_generation:
            checkpoint = {
                "settings": dataclasses.asdict(self.settings),
                "all_options": self.encoding.options,  # in case a default changes
                "normalization": self.encoding.observations.normalization,
                "last": self.last._asdict() | {"best": self.encoding.to_data(self.last.best)},
                "log": self._log,
                "method": self.method.state(),
            }
            files.write(folder / CHECKPOINT, "checkpoint", checkpoint)
