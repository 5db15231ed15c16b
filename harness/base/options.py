"""Turns the settings into options of the command line."""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.base.errors import InputError, listing

if TYPE_CHECKING:
    from harness.base.settings import Flag


Function = Callable[..., Any]
PATH = click.Path(path_type=Path)
_TYPES = {"FILE": PATH, "DIR": PATH, "N": int, "SECONDS": float, "P": float, "LEVEL": float}
_TYPES |= {"MB": float, "MS": float}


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

    The settings are loaded only when the command is used, since every worker imports this module.
    """

    def __init__(self, *arguments: Any, keys: tuple[str, ...] = (), **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._keys = keys

    @cached_property
    def _flags(self) -> list[click.Option]:
        from harness.base.settings import FLAGS, DataSettings, Dialect, flag_name

        named: dict[str, Iterable[str]] = {
            "all": FLAGS,
            "data": DataSettings.model_fields,
            "dialect": Dialect.model_fields,
        }
        keys = [key for name in self._keys for key in named.get(name, [name]) if key in FLAGS]
        return [
            _flag(flag_name(key), FLAGS[key]) for key in sorted(keys, key=Dialect.model_fields.__contains__)
        ]

    def invoke(self, ctx: click.Context) -> Any:
        """Refuse a bad value at once, before the command loads its libraries."""
        from harness.base.settings import Settings, with_one_metric
        from harness.base.toml_files import checked

        values = {str(each.name): ctx.params[str(each.name)] for each in self._flags if each.name != "target"}
        given = {key: value for key, value in values.items() if value not in (None, ())}
        checked(Settings, with_one_metric(given), "Bad setting")
        return super().invoke(ctx)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._flags, *super().get_params(ctx)]
