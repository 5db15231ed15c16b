"""Reads the column that says whether a time ended in the event."""

import pandas as pd

from harness.base.errors import InputError, count, listing
from harness.base.shell import command_line
from harness.tables.files.cells import GAP_WORDS, Cells, as_text, label_key, map_values
from harness.tables.parsing.names import vocabulary, words

_YES, _NO = vocabulary("1 true yes y t"), vocabulary("0 false no n f")
_EVENTS = vocabulary(
    "event dead death died deceased relapse relapsed recurrence recurred progression progressed failed "
    "failure fail broken churn churned left cancelled canceled exited quit default defaulted ended inactive"
)
_CENSORED = vocabulary(
    "alive living survived censored active running working ongoing current retained stayed"
)


_DENYING = vocabulary("no not free still cnsr renewed stay stays survive survivor subscribed remains intact")


def _key(label: str) -> str:
    key = label_key(label)
    return "1" if key in _YES else "0" if key in _NO else key


def _is_event(key: str) -> bool | None:
    """Return what a status plainly says, if anything."""
    said = {key, *words(key)}
    if said & {"0", "no", "not", "none", "free", *_CENSORED}:
        return False
    return True if said & {"1", *_EVENTS} else None


def _keys(cells: Cells, name: str, lines: pd.Index) -> tuple[pd.Series, dict[str, str]]:
    """Return the statuses of these lines, and how each is first written."""
    text = as_text(cells.frame[name].loc[lines])
    is_blank = text.isna() | text.str.lower().isin(GAP_WORDS - {"none"})
    if is_blank.any():
        raise InputError(
            f"{cells.place(is_blank.idxmax(), name)}: the status is unknown, in "
            f"{count(int(is_blank.sum()), 'row')} with a time. Fill in whether the event came, or remove "
            "those rows."
        )
    return map_values(text, _key), {_key(label): label for label in reversed(text.unique())}


def read_statuses(
    cells: Cells, name: str, lines: pd.Index, stated: str | None
) -> tuple[pd.Series, str, str | None]:
    """Return whether each line had the event, and the status of the event and of the other rows."""
    keys, written = _keys(cells, name, lines)
    shown = listing(map(repr, sorted(written.values())))
    if len(written) > 2:
        raise InputError(
            f"{cells.source}: {name!r} has {len(written):,} statuses ({shown}), and a time to an event has "
            "two: the event, and censored. A third may be a competing risk: another event, such as a death "
            "from another cause, that rules this one out. Counting it as censored would make the risks too "
            "high, and harness has no model of competing risks. To predict the first of any of the events, "
            "give them one status. If it is a typing error, correct it."
        )
    if stated is not None and _key(stated) not in written:
        raise InputError(
            f"{cells.source}: no row of {name!r} has the status {stated!r} of --positive, so there is no "
            f"event. It has {shown}."
        )
    event = _event_among(written, name, cells.source) if stated is None else _key(stated)
    return keys == event, written[event], next((written[key] for key in written if key != event), None)


def _event_among(written: dict[str, str], name: str, source: str) -> str:
    meanings = {key: _is_event(key) for key in written}
    if written.keys() <= {"0", "1"} and {*words(name)} & (_CENSORED | _DENYING):
        meanings = dict.fromkeys(written)
    if {*meanings.values()} == {False}:
        raise InputError(
            f"{source}: {name!r} has no event ({listing(map(repr, written.values()))}), so there is nothing "
            "to learn from. Give rows in which the event came or, if one of these is the event, name it "
            "with --positive."
        )
    are_censored = [key for key in written if meanings[key] is False]
    events = [key for key in written if key not in are_censored]
    # Of 1 and 2, either can be the event.
    if len(events) == 1 and (are_censored or meanings[events[0]]):
        return events[0]
    choices = " or ".join(
        command_line(["--event", name, "--positive", each]) for each in sorted(written.values())
    )
    raise InputError(
        f"{source}: it is unclear which value of {name!r} means that the event came. Pass {choices}."
    )


def known_statuses(cells: Cells, name: str, lines: pd.Index, event: str, censored: str | None) -> pd.Series:
    """Return whether each of these new lines had the event."""
    keys, written = _keys(cells, name, lines)
    for key in written.keys() - {_key(event), _key(censored or event)}:
        if censored or _is_event(key) is not False:
            raise InputError(
                f"{cells.place((keys == key).idxmax(), name)}: {written[key]!r} is no status of the "
                f"training table, in which {event!r} is the "
                f"event{f' and {censored!r} is censored' if censored else ''}. Spell it as there. If it is "
                "another kind of event, this model cannot be scored on it."
            )
    return keys == _key(event)
