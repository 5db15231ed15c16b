"""Finds a follow-up time beside a status. Most such times have not ended, so neither is a target alone."""

import re
from collections.abc import Iterator

import pandas as pd

from harness.base.decision import Decision, keeping
from harness.base.errors import InputError
from harness.base.shell import command_line
from harness.tables.dataset.choosing import obstacle_to_event, refuse_without_event
from harness.tables.decisions.case import Case
from harness.tables.files.cells import as_text, label_key
from harness.tables.parsing.names import vocabulary, words

_SPANS = vocabulary("t time times duration days weeks months years yrs hours cycles tenure week month day")
_FOLLOW_UPS = vocabulary(
    "futime survival surv survtime followup follow lenfol stime rtime dtime tstop tte fu"
)
_ENDPOINTS = vocabulary("os pfs dfs rfs efs dss observed followed risk")
_LIVES = vocabulary("active subscribed subscription service lifetime employed customer life")
_EVENTS = vocabulary(
    "event censor censored censoring cens dead death died deceased delta fustat fstat relapse relapsed "
    "recur recurrence recurred progression failed failure fail alive living vital arrest"
)
_DEPARTURES = vocabulary(
    "churn churned left cancel cancelled canceled active exited attrition quit default defaulted ended "
    "running"
)
_PLAIN_STATUSES = vocabulary("status stat outcome")
_FILLERS = vocabulary("is has had still flag ind indicator occurred to until in of at up last total obs")
_FLAGS = vocabulary("0 1 2 3 true false yes no y n")
EITHER_WAY = vocabulary("cens censor censoring")  # Under such a name, 1 is as often the event as not.
_MIN_TIMES, _SAMPLE = 8, 5_000


def time_to_event(case: Case) -> Iterator[Decision]:
    target = case.data.parser.target
    is_open = not (case.is_kept(target) or case.settings.event)
    if is_open and _time_strength(case, target):
        free = [name for name in case.cells.frame.columns if name != target and not case.is_kept(name)]
        if statuses := [name for name in free if _status_strength(case, name)]:
            yield _decision(case, target, statuses)
            return
    refuse_without_event(case.settings)
    if is_open and (is_status := _status_strength(case, target)):
        for name in case.features:
            is_free = not case.is_kept(name) and name != case.settings.time_column and case.cells.find(name)
            if is_free and _gives_status_away(case, name, is_status):
                raise InputError(
                    f"{name!r} looks like a follow-up time that ends with the event in the target "
                    f"{target!r} (a censored time). It is not known in advance, so the score would be far "
                    "too good. To predict the risk over time, pass "
                    f"{command_line(['--target', name, '--event', target])}. To predict the status without "
                    f"the time, pass {command_line(['--drop', name])}. If it is known when you need a "
                    f"prediction, pass {keeping(name)}."
                )


def _decision(case: Case, target: str, statuses: list[str]) -> Decision:
    status, settings = statuses[0], case.settings
    finding = f"{target!r} looks like a follow-up time, and {status!r} says whether it ended in an event"
    remedy = ""
    if len(statuses) > 1:
        remedy = (
            f"Say which column does, with {' or '.join(command_line(['--event', each]) for each in statuses)}"
        )
    elif obstacle := obstacle_to_event(settings):
        remedy = f"Pass {command_line(['--event', status])}, and leave out {obstacle}"
    elif {*words(status)} & EITHER_WAY and settings.positive is None:
        remedy = (
            f"Pass {command_line(['--event', status])}, and --positive with the value that means the event"
        )
    if remedy:
        raise InputError(
            f"The target {finding}. For rows with no event, the true time is longer than the recorded one "
            f"(it is censored), so a regression would predict times that are far too short. {remedy}. If no "
            f"time is censored, pass {keeping(target)}."
        )
    reason = f"Made this a time to an event: {finding}. A time with no event is taken as not yet ended."
    return Decision("event", target, reason, keeping(target), {"event": status})


def _sample(case: Case, name: str) -> pd.Series:
    return as_text(case.written(name).iloc[case.rows[:_SAMPLE]]).reset_index(drop=True)


def _times(case: Case, name: str) -> pd.Series:
    return pd.to_numeric(_sample(case, name).str.replace(",", "."), errors="coerce")


def _words(name: str) -> set[str]:
    """Return those that count. A name such as "rfstime" is two."""
    found = set(words(name)) - _FILLERS
    for word in list(found):
        for first in (each for each in _ENDPOINTS | _EVENTS | _FOLLOW_UPS if word.startswith(each)):
            if (rest := word.removeprefix(first)) in (_SPANS | _PLAIN_STATUSES | _EVENTS) - {"t"}:
                found = found - {word} | {first, rest}
    return found


def _time_strength(case: Case, name: str) -> int:
    """Return 2 if it is plainly a follow-up time, 1 if it is some span of time, and else 0."""
    found = _words(name)
    if found & _FOLLOW_UPS or (found & _SPANS and found & (_ENDPOINTS | _EVENTS | (_DEPARTURES - _LIVES))):
        strength = 0 if found & {"since", "rate", "probability", "score", "age"} else 2
    else:
        strength = int(bool(found & {*_SPANS, "lifetime"}) and found <= _SPANS | _LIVES)
    if not strength:
        return 0
    times = _times(case, name)
    return strength if times.nunique() >= _MIN_TIMES and times.min() >= 0 else 0


def _status_strength(case: Case, name: str) -> int:
    """Return 3 if it is plainly an event, 2 for a bare status, 1 for a customer's leaving, and else 0."""
    found = _words(name)
    if not found or not found <= _EVENTS | _DEPARTURES | _PLAIN_STATUSES | _ENDPOINTS | _FOLLOW_UPS | {
        "patient"
    }:
        return 0
    values = set(map(label_key, _sample(case, name).dropna().unique()[:10]))
    said = {word for value in values for word in re.findall("[a-z]+", value)}
    if not 2 <= len(values) <= 3 or not (values <= _FLAGS or said & (_EVENTS | _DEPARTURES)):
        return 0
    if (found | said) & _EVENTS - {"fail", "failed"} or found & (_EVENTS | _ENDPOINTS):
        return 3
    return 1 if (found | said) & _DEPARTURES else 2


def is_an_event(case: Case, name: str) -> bool:
    """Whether the table's column plainly says that something such as a death came."""
    return bool(case.cells.find(name)) and _status_strength(case, name) == 3


def _gives_status_away(case: Case, name: str, status: int) -> bool:
    """A plain span may be an age or a loan's term. Follow-up is cut short where the event came."""
    time = _time_strength(case, name)
    if time != 1 or status == 1:
        return time == 2
    ranks, labels = (
        _times(case, name).rank(pct=True),
        _sample(case, case.data.parser.target).map(label_key, "ignore"),
    )
    means = ranks.groupby(labels).mean()
    if words(name) == ["time"] or set(words(case.data.parser.target)) & {
        "censor",
        "censored",
        "cens",
        "alive",
    }:
        return bool(means.max() - means.min() > 0.08)
    is_event = [
        key in ("true", "yes", "y", max(means.index)) or bool({key} & _EVENTS - {"alive", "censored"})
        for key in means.index
    ]
    earlier = means.max() - means[is_event].min()
    return bool(earlier > (0.08 if status == 3 else 0.22))
