"""Turns the settings into options of the command line."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.base.errors import InputError, listing

if TYPE_CHECKING:
    from harness.base.settings import Flag, Settings


Function = Callable[..., Any]
PATH = click.Path(path_type=Path)
_TYPES = {"PATH": PATH, "FILE": PATH, "DIR": PATH, "N": int, "SECONDS": float, "P": float, "LEVEL": float}
_TYPES |= {"MB": float, "MS": float}


_QUESTION = "task metric cost positive order exposure power quantiles event at"
# What a user is doing, and the commands or the flags for that. Help lists them in this order.
_COMMANDS = {
    "Compare models on a table": "all validate init models",
    "Use the chosen model": "predict forecast explain features export",
    "Check it later, and train it again": "check refit",
    "Judge a model that was made elsewhere": "score",
    "Go further with a run": "search report diff curve record",
    "Study the method": "reproduce audit",
}
_SECTIONS = {
    "Start here": "train target predictions threshold reverse test time out to",
    "Say what is predicted, and how it is scored": f"{_QUESTION} weight",
    "Say how rows belong together": "group time_column gap known_after shuffle",
    "Choose and add columns": "drop keep id columns features related came_first embeddings",
    "Forecast": "horizon series known chronos",
    "Restrict the model": "monotone readable max_columns max_size max_latency",
    "Compare groups of rows": "protected reference slices",
    "Enter a competition": "sample_submission test_labels",
    "Steer the search": "models spaces trials trial_timeout folds repeats seed jobs scheduler fresh",
    "Read an unusual file": "missing sheet encoding separator decimal",
}
_FEW_FLAGS = 15  # So many need no sections.


def as_settings(flags: dict[str, Any]) -> "Settings":
    from harness.base.settings import Settings, with_one_metric
    from harness.base.toml_files import checked

    given = {key: value for key, value in flags.items() if value not in (None, ())}
    return checked(Settings, with_one_metric(given), "Bad setting")


def option(name: str, metavar: str, text: str, **keywords: Any) -> Callable[[Function], Function]:
    return click.option(name, type=_TYPES.get(metavar, str), metavar=metavar, help=text, **keywords)


def _targets(_: click.Context, __: click.Parameter, names: tuple[str, ...]) -> str | list[str] | None:
    distinct = list(dict.fromkeys(names))
    return distinct if len(distinct) > 1 else next(iter(distinct), None)


def _joined(_: click.Context, __: click.Parameter, parts: tuple[str, ...]) -> str | None:
    return ",".join(parts) or None


def _only(_: click.Context, parameter: click.Parameter, values: tuple[Any, ...]) -> Any:
    if len(set(values)) > 1:
        raise InputError(
            f"{parameter.opts[0]} takes one value, and was given {listing(map(str, values))}. Give one."
        )
    return next(iter(values), None)


def _flag(name: str, flag: "Flag") -> click.Option:
    repeated: Any = {"--target": _targets, "--monotone": _joined}.get(name)
    if not (repeated or flag.multiple) and flag.metavar in ("FILE", "COLUMN"):
        repeated = _only  # Taking the last would drop the others in silence.
    if repeated:
        keywords: dict[str, Any] = vars(flag) | {"multiple": True, "type": _TYPES.get(flag.metavar, str)}
        return click.Option([name], callback=repeated, **keywords)
    if not flag.metavar:
        return click.Option([name], is_flag=True, callback=lambda _, __, given: given or None, help=flag.help)
    return click.Option([name], type=_TYPES.get(flag.metavar, str), **vars(flag))


class Command(click.Command):
    """A command with a flag for each setting that `keys` names, where some, such as "all", stand for many.

    `helps` replaces the help of some. The settings are loaded only when the command is used, since every
    worker imports this module.
    """

    def __init__(
        self,
        *arguments: Any,
        keys: tuple[str, ...] = (),
        helps: dict[str, str] | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(*arguments, **keywords)
        self._keys, self._helps = (*keys, *(helps or ())), helps or {}

    @cached_property
    def _flags(self) -> list[click.Option]:
        from harness.base.settings import FLAGS, DataSettings, Dialect, flag_name

        named: dict[str, Iterable[str]] = {
            "all": FLAGS,
            "data": DataSettings.model_fields,
            "question": _QUESTION.split(),
            "dialect": Dialect.model_fields,
        }
        keys = dict.fromkeys(key for name in self._keys for key in named.get(name, [name]) if key in FLAGS)
        flags = {key: replace(FLAGS[key], help=self._helps.get(key, FLAGS[key].help)) for key in keys}
        return [
            _flag(flag_name(key), flags[key]) for key in sorted(keys, key=Dialect.model_fields.__contains__)
        ]

    def invoke(self, ctx: click.Context) -> Any:
        """Refuse a bad value at once, before the command loads its libraries."""
        as_settings(
            {str(each.name): ctx.params[str(each.name)] for each in self._flags if each.name != "target"}
        )
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {
            each.name: record for each in self.get_params(ctx) if (record := each.get_help_record(ctx))
        }
        _write_sections(formatter, _SECTIONS if len(records) > _FEW_FLAGS else {}, records)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._flags, *super().get_params(ctx)]


class Commands(click.Group):
    command_class = Command

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {name: (name, each.get_short_help_str(100)) for name, each in self.commands.items()}
        options = {
            each.name: record for each in self.get_params(ctx) if (record := each.get_help_record(ctx))
        }
        _write_sections(formatter, _COMMANDS, records | options)


def _write_sections(
    formatter: click.HelpFormatter, sections: dict[str, str], records: dict[Any, tuple[str, str]]
) -> None:
    left = dict(records)
    listed = {
        title: [left.pop(name) for name in names.split() if name in left] for title, names in sections.items()
    }
    for title, lines in (listed | {"Options": list(left.values())}).items():
        if lines:
            with formatter.section(title):
                formatter.write_dl(lines)
