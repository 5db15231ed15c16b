"""Finds search-space files, loads them, and checks them against the classes that they name."""

import importlib.util
import inspect
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, get_args

from harness.base.errors import InputError, describe, nearest
from harness.base.resources import bundled
from harness.base.toml_files import checked, parse_toml, read_source
from harness.base.usercode import Code
from harness.recipes import objects
from harness.recipes.recipe import Recipe, load_recipe
from harness.recipes.steps import without_prefix
from harness.spaces.syntax import BUILT_IN_ROWS, TASKS, Dimension, Section, SpaceFile, TableKind

START_KEYS = ("preprocess", "target", "min_rows", "max_rows", "only_for")


class Unavailable(Exception):
    """The file is sound, but its family cannot run here or on this table."""


class OtherTask(Unavailable):
    """The family has no estimator for this task."""


@dataclass(frozen=True)
class Space:
    name: str
    path: Path
    text: str
    declared: SpaceFile
    recipes: dict[str, Recipe]
    modules: dict[str, Code]

    @property
    def tasks(self) -> list[str]:
        return [task for task in TASKS if self.declared.estimator_for(task)]

    @property
    def code(self) -> dict[str, Code]:
        of_recipes = {name: code for recipe in self.recipes.values() for name, code in recipe.modules.items()}
        return of_recipes | self.modules

    def column_names(self, made: Iterable[object]) -> list[str] | None:
        """Return the table's names for a recipe's columns, or None if the files call them x0 and so on."""
        text = "\n".join([self.text, *(code.source for code in self.modules.values())])
        names = [without_prefix(name) for name in made]
        if {*re.findall(r"\bx[\d{]+", text)} - {*names}:
            return None
        # Boosters refuse punctuation in a name, so only one that the files spell out keeps it.
        names = [name if f'"{name}"' in text else re.sub(r"\W", "_", name) for name in names]
        return names if len(set(names)) == len(names) else None

    @property
    def files(self) -> dict[str, str]:
        """Everything that defines the family, laid out as a folder of spaces."""
        recipes = {f"recipes/{name}.toml": recipe.text for name, recipe in self.recipes.items()}
        modules = {f"{name}.py": code.source for name, code in self.code.items()}
        return {f"{self.name}.toml": self.text, **recipes, **modules}


def space_folders(extra: Path | None) -> list[Path]:
    """Return the bundled folder, then the user's."""
    if extra is not None and not extra.is_dir():
        raise InputError(f"--spaces {extra} is not a folder. Name the one with your search-space files.")
    folders = [bundled("search_spaces"), Path("search_spaces"), *([extra] if extra else [])]
    return [folder.resolve() for folder in folders if folder.is_dir()]


def space_files(folders: list[Path]) -> dict[str, Path]:
    """By family name. A later folder wins."""
    found = (file for each in folders for file in sorted(each.iterdir()) if file.suffix.lower() == ".toml")
    return dict(sorted({file.stem: file for file in found if not file.name.startswith(".")}.items()))


def load_space(path: Path, folders: list[Path]) -> Space:
    text = read_source(path)
    keys = parse_toml(text, path)
    declared = checked(SpaceFile, keys, path)
    estimators = [name for name in declared.estimator.model_dump().values() if name]
    try:
        if not estimators:
            raise InputError("[estimator] needs `classification`, `regression` or both.")
        if path.stem in BUILT_IN_ROWS:
            raise InputError(f"{path.stem!r} is a row of the leaderboard. Give the file another name.")
        names = dict.fromkeys(name for task in TASKS for name in declared.for_task(task).recipe_names)
        recipes = {name: load_recipe(name, folders) for name in [*names, *filter(None, [declared.readable])]}
        modules = objects.local_modules([*estimators, *objects.used_names(keys)], path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Space(path.stem, path, text, declared, recipes, modules)


def check_space(space: Space, task: str) -> Any:
    """Import the family's estimator class for the task, checks the file against it, and return it."""
    declared = space.declared
    name = declared.estimator_for(task)
    if name is None:
        raise OtherTask(f"it has no estimator for {task}")
    if declared.extra and not all(map(importlib.util.find_spec, declared.requires)):
        raise Unavailable(f'it needs an extra. In the project folder, run: pip install ".[{declared.extra}]"')
    # An extra's packages take seconds to load, which only a worker need spend.
    for package in () if declared.extra else declared.requires:
        try:
            importlib.import_module(package)
        except Exception as error:  # Without libomp, XGBoost raises an error of its own.
            raise Unavailable(f"it needs the package {package}: install it ({describe(error)})") from None
    section = declared.for_task(task)
    try:
        made_by = objects.resolve(name, space.modules)
        method = "forecast" if declared.is_local else "fit"
        if not callable(made_by) or (inspect.isclass(made_by) and not hasattr(made_by, method)):
            example = "a class that has one" if declared.is_local else "a scikit-learn style estimator"
            raise InputError(f"{name} has no `{method}` method. Name {example}.")
        valid = [*objects.parameters(made_by), *declared.kwargs]
        for_stopping = (
            [stopping.rounds, *stopping.set, *stopping.rate] if (stopping := declared.early_stopping) else []
        )
        objects.check_parameters(name, [*section.fixed, *section.search, *for_stopping], valid)
        objects.check_parameters(name, chain(*declared.loss.values()) if task == "regression" else [], valid)
        if monotone := declared.monotone:
            objects.check_parameters(name, [monotone.parameter, *monotone.set], valid)
        objects.check_parameters(name, chain(*section.start), [*valid, *START_KEYS])
        choices = [dimension.choices for dimension in section.search.values()]
        objects.check_uses([section.fixed, section.start, choices], space.modules)
        _check_section(section)
    except objects.MissingPackage as error:
        raise Unavailable(f"{space.path}: {error}") from None
    except InputError as error:
        raise InputError(f"{space.path}: {error}") from None
    return made_by


@dataclass(frozen=True)
class Availability:
    path: Path
    tasks: list[str]
    status: str
    reason: str = ""


def availability(path: Path, folders: list[Path]) -> Availability:
    tasks: list[str] = []
    try:
        space = load_space(path, folders)
        tasks = ["forecast"] if space.declared.is_local else space.tasks
        for task in space.tasks:
            check_space(space, task)
    except (Unavailable, InputError) as error:
        return Availability(
            path, tasks, "broken" if isinstance(error, InputError) else "unavailable", str(error)
        )
    if space.declared.is_local:
        limit = space.declared.max_series
        return Availability(path, tasks, f"available to {limit:,} series" if limit else "available")
    limit = space.declared.max_rows
    return Availability(path, tasks, f"available to {limit:,} rows" if limit else "available")


def _check_section(section: Section) -> None:
    for name in section.fixed.keys() & section.search.keys():
        raise InputError(f"{name!r} is in both [fixed] and [search]. Keep one.")
    for start in section.start:
        if start.get("only_for") not in (None, *get_args(TableKind)):
            hint = nearest(str(start["only_for"]), get_args(TableKind))
            raise InputError(
                f"a [[start]] is `only_for` {start['only_for']!r}, which is no kind of table. {hint}"
            )
        if start.get("preprocess") not in [None, *section.recipe_names]:
            raise InputError(f"a [[start]] uses the recipe {start['preprocess']!r}. Add it to `preprocess`.")
    known = {"preprocess": Dimension(choices=section.recipe_names), **section.search}
    for name, dimension in section.search.items():
        for other, values in dimension.when.items():
            if other not in known or other == name:
                raise InputError(
                    f"search.{name}: `when` names {other!r}, which is not searched. {nearest(other, known)}"
                )
            for value in values:
                if not known[other].holds(value):
                    hint = nearest(str(value), map(str, known[other].choices or ["a value in its range"]))
                    raise InputError(
                        f"search.{name}: `when` needs {other} = {value!r}, which is never tried. {hint}"
                    )
    in_order(section.search)


def in_order(search: dict[str, Dimension]) -> dict[str, Dimension]:
    """By name, but each dimension after those that its `when` names."""
    ordered: dict[str, Dimension] = {}
    while waiting := sorted(search.keys() - ordered.keys()):
        ready = [name for name in waiting if not search[name].when.keys() & set(waiting)]
        if not ready:
            raise InputError(f"the `when` keys of {', '.join(waiting)} depend on each other. Remove one.")
        ordered |= {name: search[name] for name in ready}
    return ordered
