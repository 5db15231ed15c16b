"""Decides which families a search covers, and which of their stored trials still hold."""

from dataclasses import dataclass, field, replace

import numpy as np

from harness.base.errors import InputError, listing, nearest
from harness.base.hashing import digest
from harness.base.resources import VERSION, library_version
from harness.fitting.final import MORE_ROUNDS
from harness.fitting.table import TrainingTable
from harness.prepare.identity import family_parts
from harness.prepare.pretrained import with_weights
from harness.prepare.request import Request
from harness.prepare.sources import Source, family_sources
from harness.question.constraints import Constraints
from harness.question.rows import Rows
from harness.spaces.family import Family, baseline_space, make_family, unmet
from harness.spaces.space import OtherTask, Space, Unavailable
from harness.spaces.syntax import BUILT_IN_ROWS
from harness.store.inheritance import Inheritance
from harness.store.manifest import FamilyRecord, Manifest
from harness.store.trials import trial_files

RIVAL_SHARE = 0.3  # Of its usual time or trials, what a family gets that breaks a constraint.
_TWINS, _TWIN, _TWIN_REASON = 3, "_unconstrained", "it is fitted without the constraints"


@dataclass
class Plan:
    families: dict[str, Family] = field(default_factory=dict)  # Those that can run.
    records: dict[str, FamilyRecord] = field(default_factory=dict)  # Every row of the leaderboard.
    not_extended: dict[str, int] = field(default_factory=dict)  # Stored families, with their trial counts.
    broken: dict[str, InputError] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    restarts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def leave_out(self, name: str, error: Exception, record: FamilyRecord) -> None:
        """Keep the record, so that the family's trials count again once it can run."""
        if isinstance(error, InputError):
            self.broken[name] = error
            self.warnings.append(f"A search-space file is broken, and was left out. {error}")
        status = "failed" if name in self.broken else "skipped"
        self.records[name] = record.model_copy(update={"status": status, "reason": str(error)})


def plan_families(request: Request, table: TrainingTable, earlier: Manifest | None) -> Plan:
    """Plan the chosen families and every stored one: hiding a family that lost would bring the bias back."""
    plan, rows, stored = Plan(), table.rows, earlier.families if earlier else {}
    sources = family_sources(request, stored)
    given = list(request.settings.estimators)
    inheritance = request.inheritance
    chosen = list(inheritance.members) if inheritance else _searched(request, list(sources), stored)
    constraints = table.constraints

    def add(family: Family, source: Source, is_extended: bool) -> None:
        name, before = family.name, stored.get(family.name)
        if inheritance and name in inheritance.members:
            family = _with_members(family, inheritance, rows)
            plan.not_extended[name] = len(family.starts)
        elif before and (request.adds_no_trials or not is_extended):
            plan.not_extended[name] = len(trial_files(request.folder, before))
        plan.families[name] = family
        record = plan.records[name] = _record(family, table.parts | family_parts(family), source)
        plan.notes += [source.note] if source.note and source.note not in plan.notes else []
        parts = before.parts if before and before.folder else None
        if before and parts == record.parts:
            record.folder = before.folder
        elif parts is not None:
            changed = [part for part in record.parts | parts if parts.get(part) != record.parts.get(part)]
            plan.restarts.append(f"{name} is searched again, because {listing(changed)} changed.")

    resumed = [name for name in stored if stored[name].folder and not stored[name].is_twin]
    for name in dict.fromkeys(["baseline", *chosen, *resumed]):
        before, source = stored.get(name), sources.get(name, Source([], [], VERSION))
        try:
            space = baseline_space(rows.objective, table.rule) if name == "baseline" else source.load(name)
            family = with_weights(_under(constraints, space, table), request.settings.chronos)
        except (Unavailable, InputError) as error:
            if name in given:
                raise InputError(
                    f"The estimator {name!r} does not suit a {rows.objective.task} task. Check `task`."
                    if isinstance(error, OtherTask)
                    else str(error)
                ) from None
            if before or request.settings.models or not isinstance(error, OtherTask):
                plan.leave_out(name, error, before or FamilyRecord())
            continue
        if (
            not space.declared.needs_constraint
            or constraints
            or before
            or inheritance
            or request.settings.models
        ):
            add(family, source, name in chosen)
    for name in _twinned(plan, stored) if constraints.change_fits and not inheritance else ():
        space = replace(plan.families[name].space, name=name + _TWIN)
        add(_as_rival(make_family(space, rows, table.shape), _TWIN_REASON), sources[name], name in chosen)
        plan.records[space.name].is_twin = True
    if constraints.readable and (texts := [name for name, role in table.roles.items() if role == "text"]):
        plan.warnings.append(
            f"Free text cannot be printed, so no readable model uses {listing(map(repr, texts))}."
        )
    unweighted = [name for name, family in plan.families.items() if not family.takes_weights]
    if unweighted and rows.goal.weighted:
        plan.warnings.append(
            f"These models cannot take weights, so they were fitted without them: {listing(unweighted, 20)}. "
            "They are scored with the weights, so the comparison is still fair."
        )
    if chosen and set(chosen) <= plan.broken.keys():
        raise InputError("\n".join(str(plan.broken[name]) for name in chosen))
    return plan


def _under(constraints: Constraints, space: Space, table: TrainingTable) -> Family:
    """Return the family under the constraints or, if it cannot meet them, as an unconstrained rival."""
    if space.name == "baseline":
        return make_family(space, table.rows, table.shape, Constraints(max_columns=constraints.max_columns))
    if why := unmet(space, constraints):
        return _as_rival(make_family(space, table.rows, table.shape), why)
    return make_family(space, table.rows, table.shape, constraints)


def _as_rival(family: Family, why: str) -> Family:
    return replace(family, why_not_allowed=why, promise=RIVAL_SHARE * family.promise)


def _twinned(plan: Plan, stored: dict[str, FamilyRecord]) -> list[str]:
    """Return the allowed families that are also fitted without the constraints: the most promising."""
    allowed = [each for each in plan.families.values() if each.constraints and each.name != "baseline"]
    # Printing an additive model changes nothing in it.
    changed = [
        each
        for each in allowed
        if each.constraints != Constraints(readable=True) or not each.space.declared.needs_constraint
    ]
    names = [each.name for each in sorted(changed, key=lambda each: -each.promise)]
    return [name for name in names if name in names[:_TWINS] or name + _TWIN in stored]


def _searched(request: Request, known: list[str], stored: dict[str, FamilyRecord]) -> list[str]:
    kept = [name for name, each in request.stored.families.items() if each.is_own] if request.stored else []
    chosen = _chosen(request.settings.models, [*request.settings.estimators, *kept], known)
    if request.settings.models:
        return chosen
    newer = request.earlier.newer_families if request.earlier else []
    return [name for name in chosen if name in stored or name not in newer]


def _with_members(family: Family, inheritance: Inheritance, rows: Rows) -> Family:
    """Return the family with a refit's members as its starts. Their rounds are known, so none stops early."""
    stopping, starts = family.space.declared.early_stopping, []
    # A booster can use more trees on more rows. A network's epochs get longer by themselves.
    growth = (
        float(np.clip(len(rows.y) / inheritance.rows, 0.5, 4) ** 0.5) if stopping and stopping.watch else 1
    )
    for member in inheritance.members[family.name]:
        config = dict(member.config)
        if stopping and (
            rounds := member.rounds * MORE_ROUNDS if member.rounds else config.get(stopping.rounds)
        ):
            config[stopping.rounds] = max(1, round(rounds * growth))
        if config.get("target") in ("log", "poisson") and rows.y.min() < 0:
            config["target"] = "plain"
        starts.append(config)
    return replace(family, starts=starts, stopping=None)


def _chosen(models: list[str] | None, given: list[str], known: list[str]) -> list[str]:
    if models is None:
        return [name for name in known if name not in BUILT_IN_ROWS]
    by_key = {name.casefold(): name for name in known}
    typed = [
        part.strip()
        for item in models
        for part in item.split(",")
        if part.strip() not in ("", *BUILT_IN_ROWS)
    ]
    names = [name if name in known else by_key.get(name.casefold(), name) for name in typed] + given
    for name in names or [""]:
        if name not in known:
            raise InputError(
                f"There is no model family {name!r}. {nearest(name, known)} See `harness models`."
            )
    return list(dict.fromkeys(names))


def _record(family: Family, parts: dict[str, str], source: Source) -> FamilyRecord:
    return FamilyRecord(
        looked_in=source.looked_in,
        version=source.version,
        folder=f"{family.name}-{digest(parts)[:10]}",
        parts=parts,
        libraries={name: library_version(name) for name in family.libraries},
        estimator=family.estimator,
        fixed=family.fixed | (family.loss or {}),
        dimensions=family.dimensions,
        is_own=family.is_own,
        why_not_allowed=family.why_not_allowed,
    )
