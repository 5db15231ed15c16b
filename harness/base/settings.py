"""Everything a user can set, declared once. Flags, dataset keys and the printed command come from here."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from harness.base.errors import InputError, nearest
from harness.base.setting_types import (
    NUMBER,
    Character,
    Costs,
    File,
    Files,
    Folds,
    Keyword,
    Levels,
    Limit,
    Name,
    Order,
    Pairs,
    Power,
    Seconds,
    Signs,
    Span,
    Task,
    Text,
    Texts,
    Trials,
    as_keyword,
    as_list,
    as_text_model,
    from_json,
    one_or_several,
)
from harness.base.table_paths import table_stem
from harness.base.toml_files import Declared, checked, parse_toml, read_source

NUMBER_ROLES = ("continuous", "discrete")
FEATURE_ROLES = (*NUMBER_ROLES, "categorical", "high_cardinality", "date", "text")
INPUT_ROLES = (*FEATURE_ROLES, "exposure", "given")  # The columns that a model reads.
MODEL_KEYS = ("embeddings", "chronos")  # Each names a pretrained model, which may be a folder.
MAX_HORIZON = 2_000
TABLE_KEYS = ("train", "test", "test_labels", "sample_submission")
CODE_KEYS = ("features", "checks", "scorer")
FILE_KEYS = (*TABLE_KEYS, *CODE_KEYS)
_METRIC_HELP = (
    "accuracy, balanced_accuracy, f1, f1_macro, mcc, roc_auc, average_precision, log_loss, brier, "
    "quadratic_kappa, rmse, r2, rmsle, mae, mape, pinball, poisson_deviance, gamma_deviance, "
    "tweedie_deviance, mase, integrated_brier, concordance; a scikit-learn scorer's name; or a .py file "
    "that defines SCORER. Default: rmse for numbers, mase for forecasts, integrated_brier with --event, "
    "accuracy for classes, or roc_auc if one is rare."
)
_TRAIN_HELP = (
    "The training table: CSV, zip, Parquet or Excel. Repeat it to stack several files. Default: that of the "
    "run in --out, or the Titanic."
)
DEFAULT_EMBEDDINGS = "Xenova/all-MiniLM-L6-v2"
_EMBEDDINGS_HELP = (
    "The pretrained model for free text: a folder, a name on the Hugging Face Hub, or none. Default: "
    f"{DEFAULT_EMBEDDINGS}, if there is time for it."
)
_RELATED_HELP = "Another table, such as the customers' orders, to make columns from. May be repeated."
_CAME_FIRST_HELP = "A related table whose rows were all known before every outcome. May be repeated."
_HORIZON_HELP = "Forecast so many next steps of each series. It needs --time-column. 0 rules a forecast out."
_CHRONOS_HELP = (
    "The pretrained forecaster: a folder, or a name on the Hugging Face Hub. Default: amazon/chronos-2, if "
    "the extra is installed."
)
_EVENT_HELP = (
    "The target is a time. This column says whether it ended in the event, or follow-up merely stopped."
)
_AT_HELP = "With --event, the times by which risk is predicted. Default: a few that enough rows reach."
_REFERENCE_HELP = "The protected group that the others are compared with. Default: the largest."
_KEEP_HELP = "Columns to use as they stand: never left out, taken for a group, or searched for codes."
_COST_HELP = (
    "What a miss and a false alarm cost (also tp, tn), or costs by class as JSON. It sets the metric."
)


@dataclass(frozen=True)
class Flag:
    """How a setting is given on the command line. The metavar implies its type; a switch has none."""

    metavar: str
    help: str
    multiple: bool = False


def flag_name(key: str) -> str:
    return f"--{key.replace('_', '-')}"


class ColumnSetting(Declared):
    role: Annotated[str, BeforeValidator(as_keyword)] = ""
    ordered: list[Text] | None = None
    date: Literal["day-first", "month-first", "serial"] | None = None

    @model_validator(mode="after")
    def _known_role(self) -> "ColumnSetting":
        roles = (*FEATURE_ROLES, "drop")
        if self.role not in roles and (self.role or not (self.ordered or self.date)):
            raise ValueError(f"unknown role {self.role!r}. {nearest(self.role, roles)}")
        return self

    @property
    def implied_role(self) -> str:
        return self.role or ("discrete" if self.ordered else "date")


def _role_only(value: Any) -> Any:
    return {"role": value} if isinstance(value, str) else value


Columns = Annotated[
    dict[str, Annotated[ColumnSetting, BeforeValidator(_role_only)]], BeforeValidator(from_json)
]


def _key_pairs(value: Any) -> Any:
    items = as_list(value)
    return {name: name for name in items} if isinstance(items, list | tuple) else value


class Related(Declared):
    """The keys of [related.NAME]."""

    file: Path
    on: Annotated[dict[str, Text] | None, BeforeValidator(_key_pairs)] = None  # By its parent's column.
    time: Name = None
    columns: Columns = {}


def related_keys(value: Any) -> Any:
    """Read the flags' words, [NAME=]FILE, or a table by name, as the keys of a dataset file."""
    if isinstance(value, Mapping):
        return {
            name: {"file": each} if isinstance(each, str | Path) else each for name, each in value.items()
        }
    if not isinstance(words := as_list(value), list | tuple):
        return value
    tables = {}
    for word in map(str, words):
        name, _, file = word.partition("=")
        if not (file and re.fullmatch(r"[\w -]+", name)) or Path(word).exists():
            name, file = table_stem(Path(word)), word
        if name in tables:
            raise InputError(
                f"Two related tables are called {name!r}. Name each, as in --related NAME={file}"
            )
        tables[name] = {"file": file}
    return tables


def _named_apart(tables: dict[str, Related]) -> dict[str, Related]:
    names = [name.lower() for name in tables]
    for name in names:
        if name == "rows" or name[:1] in ("", "_") or not name.isprintable() or names.count(name) > 1:
            raise ValueError(f"{name!r} cannot name a table here. Give it another name, as in orders=FILE")
    return tables


RelatedTables = Annotated[dict[str, Related], BeforeValidator(related_keys), AfterValidator(_named_apart)]


class Dialect(Declared):
    """How the files are written, where that cannot be inferred."""

    missing: Annotated[Texts, Flag("TEXT", "A cell that means no value. May be repeated.", True)] = []
    sheet: Annotated[Text | None, Flag("NAME", "The workbook's sheet. Default: the first visible table.")] = (
        None
    )
    encoding: Annotated[str | None, Flag("NAME", "Default: detected.")] = None
    separator: Annotated[Character | None, Flag("CHAR", "Default: detected.")] = None
    decimal: Annotated[Literal[".", ","] | None, Flag("CHAR", "The decimal mark. Default: detected.")] = None

    @property
    def missing_numbers(self) -> list[float]:
        return [float(word) for word in self.missing if re.fullmatch(NUMBER, word)]


class DataSettings(Dialect):
    """The keys of a dataset file."""

    train: Annotated[Files, Flag("FILE", _TRAIN_HELP, True)] = None
    test: Annotated[File, Flag("FILE", "Rows to predict. If it has the target, it is scored too.")] = None
    test_labels: Annotated[File, Flag("FILE", "Id and target of the test rows; used for scoring only.")] = (
        None
    )
    sample_submission: Annotated[File, Flag("FILE", "A competition's sample, to shape the submission.")] = (
        None
    )
    features: Annotated[File, Flag("FILE", "A Python file whose derive(table) adds columns.")] = None
    related: Annotated[RelatedTables, Flag("[NAME=]FILE", _RELATED_HELP, True)] = {}
    came_first: Annotated[Texts, Flag("NAME", _CAME_FIRST_HELP, True)] = []
    checks: File = None
    scorer: File = None  # The file that `metric` names, if it names one.
    target: Annotated[Name, Flag("COLUMN", "What to predict. Repeat it for several targets.")] = None
    id: Annotated[Name, Flag("COLUMN", "The column that identifies rows. Default: inferred.")] = None
    drop: Annotated[Texts, Flag("C,C", "Columns to leave out.", True)] = []
    keep: Annotated[Texts, Flag("C,C", _KEEP_HELP, True)] = []
    slices: Annotated[Texts, Flag("C,C", "Columns whose levels are scored apart. Default: all.", True)] = []
    weight: Annotated[Name, Flag("COLUMN", "Row weights, for fits and metrics.")] = None
    group: Annotated[Name, Flag("COLUMN", "Rows that share its value are never split.")] = None
    time_column: Annotated[Name, Flag("COLUMN", "Train on the past only.")] = None
    gap: Annotated[
        Span, Flag("SPAN", "How far ahead the model predicts, such as 14d. Folds keep it clear.")
    ] = None
    known_after: Annotated[
        Span, Flag("SPAN", "How long after its time a row's outcome is known, such as 30d.")
    ] = None
    horizon: Annotated[int | None, Field(ge=0, le=MAX_HORIZON), Flag("N", _HORIZON_HELP)] = None
    series: Annotated[Texts, Flag("C,C", "The columns that tell a forecast's series apart.", True)] = []
    known: Annotated[Texts, Flag("C,C", "Columns whose future values a forecast is given.", True)] = []
    event: Annotated[Name, Flag("COLUMN", _EVENT_HELP)] = None
    at: Annotated[Texts, Flag("T,T", _AT_HELP, True)] = []
    shuffle: Annotated[bool, Flag("", "Hold rows out at random, whatever the table shows.")] = False
    task: Annotated[Task, Flag("TASK", "binary, multiclass or regression. Default: inferred.")] = None
    metric: Annotated[Keyword, Flag("METRIC", _METRIC_HELP)] = None
    cost: Annotated[Costs, Flag("fn=N,fp=N", _COST_HELP)] = None
    exposure: Annotated[Name, Flag("COLUMN", "The time or volume over which the target was counted.")] = None
    power: Annotated[Power, Flag("P", "Of tweedie_deviance, from 1 to 3. Default: 1.5.")] = None
    quantiles: Annotated[Levels, Flag("Q,Q", "Predict these quantiles, such as 0.1,0.5,0.9.")] = None
    order: Annotated[Order, Flag("A,B,C", "The classes from lowest to highest, if they have an order.")] = (
        None
    )
    positive: Annotated[
        Name, Flag("LABEL", "The positive class, or the status that is the event. Default: inferred.")
    ] = None
    monotone: Annotated[
        Signs, Flag("C:+,C:-", "The prediction may only rise (+) or fall (-) with these.")
    ] = {}
    readable: Annotated[bool, Flag("", "Allow only models that can be printed whole.")] = False
    max_columns: Annotated[int | None, Field(ge=1), Flag("N", "The model reads at most so many columns.")] = (
        None
    )
    max_size: Annotated[Limit, Flag("MB", "The most that the pickled model may take.")] = None
    max_latency: Annotated[Limit, Flag("MS", "The most that predicting one row may take.")] = None
    protected: Annotated[
        Texts, Flag("C,C", "Never features. Results are reported by their groups.", True)
    ] = []
    reference: Annotated[Pairs, Flag("COLUMN=VALUE", _REFERENCE_HELP, True)] = []
    embeddings: Annotated[str | None, BeforeValidator(as_text_model), Flag("MODEL", _EMBEDDINGS_HELP)] = None
    chronos: Annotated[str | None, BeforeValidator(as_text_model), Flag("MODEL", _CHRONOS_HELP)] = None
    folds: Annotated[Folds, Flag("N", "Default: 5; on a large table, only some are predicted.")] = None
    repeats: Annotated[int, Field(ge=1, le=100), Flag("N", "How often the folds are drawn. Default: 1.")] = 1
    seed: Annotated[int, Field(ge=0, lt=2**31), Flag("N", "Default: 0.")] = 0
    columns: Annotated[Columns, Flag("JSON", 'Columns\' roles, as in {"zip": "categorical"}.')] = {}

    # These have no flag. Decisions set them, and a dataset file records them.
    codes: dict[str, Texts] = {}  # By column, the numbers or dates that mean no value.
    subtotals: Name = (
        None  # Rows that add up others are left out. This is their labels' column, or the target.
    )
    together: bool | Texts = False  # Rows that agree in all features, or in these columns, share a fold.
    undated_first: bool = False  # Rows with no time are trained on, and never scored.
    match_base_rate: bool = False  # The threshold flags as many rows as are positive.

    @property
    def dialect(self) -> Dialect:
        return Dialect(**self.model_dump(include=set(Dialect.model_fields)))


class Settings(DataSettings):
    """Those keys, and the settings that steer a search."""

    models: Annotated[Texts | None, Flag("A,B", "The families to search. Default: all.")] = None
    spaces: Annotated[File, Flag("DIR", "One more folder of search-space files.")] = None
    estimators: Annotated[dict[str, Path], Field(exclude=True)] = {}  # By name, a folder with its space.
    other_targets: Texts = []  # In a run of several. They are taken out of the table.
    trials: Annotated[Trials, Flag("N", "Trials for each family. Default: from the table's size.")] = None
    time: Annotated[Seconds, Flag("SECONDS", "Wall time for the whole command.")] = None
    trial_timeout: Annotated[
        Seconds, Flag("SECONDS", "For one trial. Default: 600, more past 100,000 rows.")
    ] = None

    def stated(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


FLAGS = {
    key: each
    for key, field in Settings.model_fields.items()
    for each in field.metadata
    if isinstance(each, Flag)
}


def as_arguments(settings: Settings, keys: list[str]) -> list[str]:
    """Return the words of a command line that gives these keys the values which they have in `settings`."""
    values, words = settings.model_dump(mode="json", exclude_defaults=True), list[str]()
    values["metric"] = values.get("scorer") or values.get("metric")
    values["related"] = [f"{name}={each.file}" for name, each in settings.related.items()]
    for key in (key for key in keys if key in FLAGS):
        value = values.get(key, getattr(settings, key))
        if not FLAGS[key].metavar:
            words += [flag_name(key)] if value else []
            continue
        for item in as_list(value) if FLAGS[key].multiple else [value]:
            has_commas = key == "order" and any("," in label for label in item)
            words += [flag_name(key), json.dumps(item, ensure_ascii=False) if has_commas else _as_word(item)]
    return words


def _as_word(value: Any) -> str:
    if (
        value
        and isinstance(value, dict)
        and all(value[key] in ("+", "-") and "," not in key for key in value)
    ):
        return ",".join(f"{name}:{sign}" for name, sign in value.items())
    if isinstance(value, dict) and not all(key.isalpha() and isinstance(value[key], float) for key in value):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        return ",".join(f"{outcome}={_as_word(cost)}" for outcome, cost in value.items()) or "{}"
    if isinstance(value, list):
        return ",".join(map(str, value))
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value).replace("\t", "\\t")


def with_one_metric(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys so that their metric, scorer or costs replace those of any keys laid under them."""
    if not keys.keys() & {"metric", "cost"}:
        return dict(keys)
    metric = keys.get("metric")
    if isinstance(metric, str | Path) and Path(metric).suffix.lower() == ".py":
        return {"cost": None, **keys, "metric": None, "scorer": Path(metric)}
    return {
        "metric": None,
        "scorer": None,
        **({} if as_keyword(metric) == "cost" else {"cost": None}),
        **keys,
    }


def read_dataset_file(path: Path) -> dict[str, Any]:
    """The file's keys, with its paths made usable from the working directory."""
    keys = parse_toml(read_source(path), path)
    keys = {key.lower().replace("-", "_"): value for key, value in keys.items()}
    several = {"target": keys.pop("target")} if isinstance(keys.get("target"), list) else {}
    stated = several | checked(DataSettings, with_one_metric(keys), path).model_dump(
        exclude_unset=True, exclude_none=True
    )
    for key in (key for key in MODEL_KEYS if key in stated and (path.parent / stated[key]).is_dir()):
        stated[key] = str(path.parent / stated[key])
    stated = with_related_paths(stated, lambda file: path.parent / file.expanduser())
    return with_paths(stated, lambda _, file: path.parent / file.expanduser())


def with_related_paths(keys: Mapping[str, Any], path_of: Callable[[Path], Any]) -> dict[str, Any]:
    """Return the settings with each related table's file replaced. A run keeps no copy of those files."""
    tables = {
        name: each | {"file": path_of(Path(each["file"]))} for name, each in keys.get("related", {}).items()
    }
    return {**keys, "related": tables} if tables else dict(keys)


def files_of(keys: Mapping[str, Any]) -> dict[str, Path]:
    """Return the files that these settings name, by key. Further training files are train.2, train.3."""
    found = {}
    for key in (key for key in FILE_KEYS if keys.get(key)):
        for number, file in enumerate(as_list(keys[key]), 1):
            found[key if number == 1 else f"{key}.{number}"] = Path(file)
    return found


def with_paths(keys: Mapping[str, Any], path_of: Callable[[str, Path], Any]) -> dict[str, Any]:
    """Return the settings with each file replaced. `path_of` gets its key in `files_of`, and the file."""
    paths: dict[str, list[Any]] = {}
    for key, file in files_of(keys).items():
        paths.setdefault(key.partition(".")[0], []).append(path_of(key, file))
    return {**keys, **{key: one_or_several(each) for key, each in paths.items()}}
