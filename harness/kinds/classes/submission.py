"""Finds out what a sample submission for classes asks for: labels in its own spelling, or probabilities."""

import re

from harness.base.errors import InputError, listing
from harness.kinds.classes import Classes, TwoClasses
from harness.tables.files.cells import Cells, as_text, label_key, value_key
from harness.tables.typed.number_cells import holds_fractions

_SYNONYMS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def class_headers(headers: list[str], objective: Classes) -> dict[str, str]:
    """Return the headers that end in a class, each with that class's position."""
    holds = {}
    for header in headers:
        key = value_key(header)
        ends = [
            label
            for label in objective.labels
            if re.search(rf"(^|[\W_]|(?<=\D)(?=\d)){re.escape(label_key(label))}$", key)
        ]
        if ends:
            holds[header] = str(objective.labels.index(max(ends, key=len)))
    return holds


def probability_columns(sample: Cells, headers: list[str], objective: Classes) -> dict[str, str]:
    holds = class_headers(headers, objective)
    if len(set(holds.values())) != len(headers) or len(headers) != len(objective.labels):
        wanted = f"one, or one for each class ({listing(objective.labels)})"
        raise InputError(
            f"{sample.source} has the prediction columns {listing(headers)}, but this task needs {wanted}."
        )
    return holds


def one_column(
    sample: Cells, header: str, objective: Classes, wants_probabilities: bool, warnings: list[str]
) -> tuple[str, tuple[str, ...]]:

    shown = as_text(sample.frame[header]).dropna().unique().tolist()
    keys = [label_key(label) for label in objective.labels]
    # A sample of all zeros is a placeholder: it says "a number", and the metric says which.
    placeholder = {label_key(cell) for cell in shown} in ({"0"}, {"1"}, set()) or any(
        "." in cell for cell in shown
    )
    fractions = holds_fractions(sample.frame[header]) and not all(label_key(cell) in keys for cell in shown)
    if isinstance(objective, TwoClasses) and (fractions or (placeholder and wants_probabilities)):
        return str(objective.positive), objective.labels
    if all(label_key(cell) in keys for cell in shown):
        if any(cell not in objective.labels for cell in shown):
            example = next(cell for cell in shown if cell not in objective.labels)
            if label_key(example) == example.lower():
                return "label", _in_sample_case(objective.labels, keys, shown)
            warnings.append(f"{sample.name} writes labels like {example!r}; ours are written as in training.")
        return "label", objective.labels
    meanings = [_SYNONYMS.get(key, key) for key in keys]
    for pair in (("0", "1"), ("False", "True"), ("No", "Yes")):
        if sorted(meanings) == ["0", "1"] and {label_key(cell) for cell in shown} <= {
            word.lower() for word in pair
        }:
            labels = tuple(pair[int(meaning)] for meaning in meanings)
            return "label", _in_sample_case(labels, [label.lower() for label in labels], shown)
    stray = next(cell for cell in shown if label_key(cell) not in keys)
    raise InputError(
        f"{sample.source}: {stray!r} in {header!r} is neither a class ({listing(objective.labels)}) nor a "
        "probability of one of two. Give the competition's own sample, or leave it out."
    )


def _in_sample_case(labels: tuple[str, ...], keys: list[str], shown: list[str]) -> tuple[str, ...]:
    """The labels in the sample's letter case, also those that it happens not to show."""
    for style in (str.lower, str.upper, str.capitalize):
        if all(style(cell) == cell for cell in shown):
            return tuple(style(label) for label in labels)
    by_key = {label_key(cell): cell for cell in shown}
    return tuple(by_key.get(key, label) for key, label in zip(keys, labels, strict=True))
