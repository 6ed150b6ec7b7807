"""A run of evolution in a folder: best.json, log.csv, and checkpoint.json to resume from."""

from __future__ import annotations

import csv
import dataclasses
import io
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from animatgym import checks, files
from animatgym.controllers import Controller
from animatgym.evolve import grid
from animatgym.evolve.choice import METHODS, default_name
from animatgym.evolve.method import Generation
from animatgym.evolve.tasks import get_task, with_env_options
from animatgym.fused import fuse

BEST, LOG, CHECKPOINT = FILES = "best.json", "log.csv", "checkpoint.json"
SAVE_SECONDS = 5.0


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

    def command(self) -> str:
        """The command line that makes this run."""
        words = ["animatgym", "evolve", self.task]
        for name, value in dataclasses.asdict(self).items():
            if isinstance(value, dict):
                flag = "--" + name.removesuffix("s").replace("_", "-")
                words += [
                    word for item in value.items() for word in (flag, "{}={!r}".format(*item))
                ]
            elif name != "task" and value is not None:
                words += [f"--{name}", str(value)]
        return shlex.join(words)


class Run:
    """Iterate over it for the generations until it is solved or its budget is spent."""

    def __init__(self, settings: Settings, workers: int | None = None) -> None:
        self.task = with_env_options(get_task(settings.task), settings.env_options)
        self.encoding = self.task.encoding(settings.controller, **settings.options)
        method = checks.one_of("method", settings.method or default_name(self.encoding), METHODS)
        self.settings = settings = dataclasses.replace(
            settings, controller=self.encoding.name, method=method, seed=settings.seed or 0
        )
        for name in ("evaluations", "generations"):
            if getattr(settings, name) is not None:
                checks.whole(name, getattr(settings, name), 1, 10**12)
        if settings.evaluations is None and settings.generations is None:
            if method == "racing":
                settings.evaluations = (
                    2_000_000 if fuse(self.task.example, self.encoding) else 20_000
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
        try:
            settings = _merged(Settings(**data["settings"]), given)
            run = cls(settings, workers)
            if data["last"] is not None:
                run.method.restore(data["method"])
                best = run.encoding.from_data(data["last"].pop("best"))
                run.last, run._log = Generation(**data["last"], best=best), list(data["log"])
        except (AttributeError, IndexError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is not a whole checkpoint ({error!r})") from None
        return run

    @property
    def spent(self) -> float:
        """The share of the budget that has been used."""
        last, settings = self.last, self.settings
        if last is None:
            return 0.0
        used = (last.evaluations, settings.evaluations), (last.generation, settings.generations)
        return max(count / limit for count, limit in used if limit)

    def into(self, folder: Path) -> Iterator[Generation]:
        """Evolve, saving into `folder` every few seconds. Call `save` once more at the end."""
        folder.mkdir(parents=True, exist_ok=True)
        due = 0.0
        while self.spent < 1 and not (self.last and self.last.solved):
            if (start := time.monotonic()) >= due:
                self.save(folder)
                due = start + max(SAVE_SECONDS, 50 * (time.monotonic() - start))
            record = next(self.method)
            self._log.append([*record[:4], *record.details.values()])
            self.last = record
            yield record

    def policy(self) -> Controller:
        """The best so far."""
        assert self.last
        policy = self.encoding.build(self.last.best)
        policy.task = self.settings.task
        policy.notes = {
            "command": self.settings.command(),
            "env_options": self.settings.env_options,
        }
        return policy

    def save(self, folder: Path, *, mid_generation: bool = False) -> None:
        """Write the three files. In mid-generation, the earlier checkpoint is the one to keep."""
        last = None
        if self.last:
            last = self.last._asdict() | {"best": self.encoding.to_data(self.last.best)}
            self.policy().save(folder / BEST)
            text = io.StringIO()
            csv.writer(text).writerows([[*Generation._fields[:4], *self.last.details], *self._log])
            files.write_atomically(folder / LOG, text.getvalue())
        if not mid_generation:
            state = {
                "last": last,
                "log": self._log,
                "method": self.method.state() if last else None,
            }
            files.write(
                folder / CHECKPOINT,
                "checkpoint",
                {"settings": dataclasses.asdict(self.settings), **state},
            )


def _merged(stored: Settings, given: Settings) -> Settings:
    for name in ("task", "controller", "method", "seed", "options", "env_options"):
        ours, theirs = getattr(stored, name), getattr(given, name)
        if theirs not in (None, {}) and theirs != ours:
            raise ValueError(f"the run to resume has {name} {ours!r}, not {theirs!r}")
    if given.evaluations is None and given.generations is None:
        return stored
    return dataclasses.replace(stored, evaluations=given.evaluations, generations=given.generations)
