"""From a command line to the settings of each experiment.

Hydra composes the experiments' files. An override then changes every setting whose dotted path
ends with its key, so that `k=0.3` means the same for one experiment and for all.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from lqk import checks
from lqk.checks import InputError
from lqk.reports.spec import file_name

from .configuration import Arguments, parse_override, plain_errors, require, resolved, suggestion

# These names mean the same in every experiment, so a bad value is refused before any work.
SHARED: dict[str, Callable[[str, Any], Any]] = {
    "seed": partial(checks.count, least=0, most=2**32 - 1),
    "workers": partial(checks.count, most=256),
    "k": checks.positive,
    "sigma": checks.positive,
    "n_mc": checks.count,
    "iterations": checks.count,
    "rate": checks.positive,
}
_RUN = ("seed", "workers")


@dataclass(frozen=True)
class Experiment:
    """An experiment ready to run. `changed` maps each overridden path to its default."""

    name: str
    page: Mapping[str, Any]
    settings: Mapping[str, Any]
    changed: Mapping[str, Any]
    command: str


@dataclass(frozen=True)
class Plan:
    """What `lqk reproduce` is asked to do, with the experiments in the page's order."""

    experiments: list[Experiment]
    seed: int
    workers: int | None
    output_dir: Path

    def yaml(self) -> str:
        """Return the resolved configuration."""
        experiments = {e.name: {**e.settings, "page": dict(e.page)} for e in self.experiments}
        return OmegaConf.to_yaml({"seed": self.seed, "experiments": experiments})


@dataclass(frozen=True)
class _Override:
    text: str
    key: str
    value: Any
    adds: bool


def leaves(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting with its dotted path."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def readable(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the settings as a page lists them."""
    return {
        path.removesuffix("._target_"): "null" if value is None else str(value)
        for path, value in leaves(settings)
    }


def plan(arguments: Arguments) -> Plan:
    """Compose the chosen experiments and apply the overrides, or raise InputError."""
    overrides = [_parse(text) for text in arguments.overrides]
    chosen = next((o.value for o in reversed(overrides) if o.key == "experiment"), ["default"])
    overrides = [o for o in overrides if o.key != "experiment"]
    available = arguments.options("experiment")
    for name in chosen:
        require("experiment", name, [*available, "default", "all"])
    names = available if {"default", "all"} & set(chosen) else list(dict.fromkeys(chosen))
    config = _compose(arguments, names, [])
    defaults = _resolve(config)
    pages = {name: _page(name, defaults[name], config.page) for name in names}
    names = [name for name in names if name in chosen or "all" in chosen or pages[name]["default"]]
    names.sort(key=lambda name: pages[name]["order"])

    used: dict[str, list[str]] = {name: [] for name in names}
    swaps = []
    for override in filter(_swaps_solver, overrides):
        require("solver", override.value, arguments.options("solver"))
        keys = {name: list(_own(defaults[name])) for name in names}
        if not (found := matches(override.key, keys)):
            raise _unknown(override.key, keys)
        for name, path in found:
            swaps.append(f"solver@experiments.{name}.{path}={override.value}")
            used[name].append(override.text)
    if swaps:
        config = _compose(arguments, names, swaps)
    composed = _resolve(config)
    settings = {name: dict(leaves(_own(composed[name]))) for name in names}
    OmegaConf.set_struct(config, False)
    for override in overrides:
        if override.key in _RUN:
            config[override.key] = SHARED[override.key](override.key, override.value)
        if not _swaps_solver(override):
            reached = _apply(override, config, settings)
            for name in names if override.key == "seed" else reached:
                used[name].append(override.text)

    experiments = []
    final = _resolve(config)
    for name in names:
        before, after = dict(leaves(_own(defaults[name]))), dict(leaves(_own(final[name])))
        changed = {p: before.get(p) for p in before | after if before.get(p) != after.get(p)}
        own = [f"experiment={name}", *used[name], f"output_dir=outputs/{name}"]
        experiments.append(
            Experiment(name, pages[name], _own(final[name]), changed, arguments.shell(own))
        )
    output_dir = arguments.output_dir or Path(config.output_dir)
    return Plan(experiments, config.seed, config.workers, output_dir)


def _swaps_solver(override: _Override) -> bool:
    return override.key.rpartition(".")[2] == "solver"


def _parse(text: str) -> _Override:
    parsed = parse_override(text)
    key = parsed.key_or_group
    if key == "experiment":
        names = text.partition("=")[2].strip("[]").split(",")
        return _Override(text, key, [name.strip(" '\"") for name in names], False)
    if key == "problem":
        raise InputError("each experiment has its own problem: choose one with experiment=NAME")
    if parsed.is_sweep_override():
        raise InputError(f"{key} takes one value, or a list in [brackets]; received {text}")
    return _Override(text, key.removeprefix("experiment."), parsed.value(), text.startswith("+"))


def _compose(arguments: Arguments, names: list[str], swaps: list[str]) -> DictConfig:
    for name in names:
        try:
            file_name(name)
        except ValueError as error:
            raise InputError(f"experiment {error}") from None
    added = [f"+experiment@experiments.{name}={name}" for name in names]
    return arguments.compose("config", [*added, *swaps])


def _resolve(config: DictConfig) -> Any:
    with plain_errors("the configuration"):
        return resolved(config.experiments)


def _own(experiment: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in experiment.items() if key != "page"}


def _page(name: str, experiment: Mapping[str, Any], usual: DictConfig) -> dict[str, Any]:
    if "_target_" not in experiment:
        raise InputError(f"experiment {name} has no _target_, the function to run")
    with plain_errors(f"the page of experiment {name}"):
        page = dict(OmegaConf.merge(usual, experiment.get("page", {})).items())
    for key in ("order", "seconds"):
        checks.number(f"page.{key} of experiment {name}", page[key])
    return {**page, "title": str(page["title"] or name), "part": str(page["part"])}  # type: ignore[dict-item]


def matches(key: str, paths: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return each experiment and path that ends with `key`, which may open with the experiment."""
    first, _, rest = key.partition(".")
    return [
        (name, path)
        for name in paths
        for path in paths[name]
        if f".{path}".endswith(f".{key}") or (name == first and f".{path}".endswith(f".{rest}"))
    ]


def _unknown(key: str, paths: Mapping[str, Any]) -> InputError:
    known = [path for name in paths for path in paths[name] if "_target_" not in path]
    short = [path.rpartition(".")[2] for path in known]
    long = [f"{name}.{path}" for name in paths for path in paths[name]] + known
    hint = suggestion(key, long if "." in key else [*short, "experiment", "output_dir", *_RUN])
    where = f"experiment {next(iter(paths))} has" if len(paths) == 1 else "the experiments have"
    return InputError(f"{where} no setting {key}: {hint}")


def _apply(override: _Override, config: DictConfig, settings: Mapping[str, Any]) -> set[str]:
    """Apply an override wherever it fits, and return the names of the experiments it reached."""
    found = matches(override.key, settings)
    if override.adds and not found:  # +solver.tol=1e-9 passes the solver one more argument
        parent, _, last = override.key.rpartition(".")
        callers = matches(f"{parent}._target_", settings) if parent else [(n, "") for n in settings]
        found = [(name, path.removesuffix("_target_") + last) for name, path in callers]
    if not found and override.key not in _RUN:
        raise _unknown(override.key, settings)
    for name, path in found:
        value = checked(override.key, override.value, settings[name].get(path))
        with plain_errors(override.key):
            OmegaConf.update(config.experiments[name], path, value, merge=False)
    return {name for name, _ in found}


def checked(key: str, value: Any, default: Any) -> Any:
    """Return the value, if it is of the same kind as the default."""
    name = key.rpartition(".")[2]
    if isinstance(value, str) and "${" in value:
        raise InputError(f"{key} must be a plain value; received {value!r}")
    if isinstance(default, list) or (name == "rate" and isinstance(value, list)):
        items = value if isinstance(value, list) else [value]
        if not items and default:
            raise InputError(f"{key} must hold at least one value")
        like = next(iter(default), None) if isinstance(default, list) else default
        return [checked(key, item, like) for item in items]
    if isinstance(default, bool) and not isinstance(value, bool):
        raise InputError(f"{key} must be true or false; received {value!r}")
    if name in SHARED:
        value = SHARED[name](key, value)
    numeric = isinstance(default, int | float) and not isinstance(default, bool)
    if (numeric and value is not None) or (isinstance(value, float) and not math.isfinite(value)):
        number = checks.number(key, value)
        return int(number) if isinstance(default, int) and number.is_integer() else value
    return value
