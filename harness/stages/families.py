"""Decides which families a search covers, and which of their stored trials still hold."""

from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import InputError, listing, nearest
from harness.resources import VERSION, library_version
from harness.spaces.family import Family, baseline_space, make_family
from harness.spaces.space import BUILT_IN_ROWS, OtherTask, Unavailable, load_space, space_files, space_folders
from harness.stages.identity import digest, family_parts, table_parts
from harness.stages.inputs import Inputs
from harness.stages.request import Request
from harness.store.manifest import FamilyRecord, Manifest
from harness.store.trials import space_copy, trial_files


@dataclass
class Plan:
    families: dict[str, Family] = field(default_factory=dict)  # Those that can run.
    records: dict[str, FamilyRecord] = field(default_factory=dict)  # Every row of the leaderboard.
    not_extended: dict[str, int] = field(
        default_factory=dict
    )  # Stored families, with their number of trials.
    broken: dict[str, InputError] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    restarts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def plan_families(request: Request, inputs: Inputs, earlier: Manifest | None) -> Plan:
    """Plans the chosen families and every stored one: hiding a family that lost would bring the bias back."""
    plan, folders = Plan(), space_folders(request.settings.spaces)
    stored = earlier.families if earlier else {}
    # With --fresh there are no earlier trials, but a run that supplies the table still supplies its files.
    copied = {
        name: r for name, r in (request.stored.families if request.stored else stored).items() if r.folder
    }
    chosen = _chosen(request.settings.models, list(dict.fromkeys([*space_files(folders), *copied])))
    shared, width, rows = table_parts(inputs.data, inputs.rows), _width(inputs), inputs.rows
    for name in dict.fromkeys(["baseline", *chosen, *(name for name in stored if stored[name].folder)]):
        before, record = stored.get(name), FamilyRecord(looked_in=list(map(str, folders)), version=VERSION)
        try:
            if name == "baseline":
                space = baseline_space(rows.goal.metric)
            else:
                places = name in copied and _with_copy(
                    request, name, copied[name], folders, plan, bool(before)
                )
                record = copied[name] if places else record
                space = load_space(space_files(places or folders)[name], places or folders)
            family = plan.families[name] = make_family(space, rows, width)
        except (Unavailable, InputError) as error:
            if isinstance(error, InputError):
                plan.broken[name] = error
                plan.warnings.append(f"A search-space file is broken, and was left out. {error}")
            if before or request.settings.models or not isinstance(error, OtherTask):
                # Its trials stay on disk, and count again once the file is repaired.
                update = {"status": "failed" if name in plan.broken else "skipped", "reason": str(error)}
                plan.records[name] = (before or FamilyRecord()).model_copy(update=update)
            continue
        record = plan.records[name] = _record(family, shared | family_parts(family), record)
        if before and before.folder and before.parts != record.parts:
            changed = [part for part in record.parts if before.parts.get(part) != record.parts[part]]
            plan.restarts.append(f"{name} is searched again, because {listing(changed)} changed.")
        if before and (name not in chosen or request.refit_only):
            plan.not_extended[name] = len(trial_files(request.folder, before))
    unweighted = [name for name, family in plan.families.items() if not family.takes_weights]
    if unweighted and rows.weights is not None:
        plan.warnings.append(
            f"Cannot take weights, so fitted without them but scored with them: {listing(unweighted, 20)}."
        )
    if chosen and set(chosen) <= plan.broken.keys():
        raise InputError("\n".join(str(plan.broken[name]) for name in chosen))
    return plan


def _with_copy(
    request: Request, name: str, record: FamilyRecord, folders: list[Path], plan: Plan, has_trials: bool
) -> list[Path] | None:
    """Returns the folders to look in if the run's copy must replace a family's original files, else None.

    The copy goes before the bundled files, and the user's own files before the copy, so their edits count.
    """
    bundled, copy, spaces = folders[0], space_copy(request.folder, record), request.settings.spaces
    own = [folder for folder in folders if folder != bundled]
    if request.stored and not set(map(Path, record.looked_in)) <= set(folders):  # The run has moved.
        return [bundled, copy, *([spaces] if spaces else [])]
    if name not in space_files(folders):
        return [bundled, copy, *own]
    if has_trials and record.version != VERSION and _differs(copy, bundled):
        plan.notes.append(f"{name} keeps the bundled files of harness {record.version}. --fresh renews them.")
        return [bundled, copy, *own]
    return None


def _differs(copy: Path, folder: Path) -> bool:
    pairs = ((file, folder / file.relative_to(copy)) for file in copy.rglob("*.*"))
    return any(now.is_file() and now.read_bytes() != then.read_bytes() for then, now in pairs)


def _width(inputs: Inputs) -> int:
    """Returns about how many columns a model sees."""
    features, widths = inputs.data.features, {"text": 40, "date": 7}
    return sum(
        min(4, len(features[name].cat.categories)) if role == "categorical" else widths.get(role, 1)
        for name, role in inputs.data.parser.roles.items()
    )


def _chosen(models: list[str] | None, known: list[str]) -> list[str]:
    if models is None:
        return [name for name in known if name not in BUILT_IN_ROWS]
    by_key = {name.casefold(): name for name in known}
    typed = [
        part.strip()
        for item in models
        for part in item.split(",")
        if part.strip() not in ("", *BUILT_IN_ROWS)
    ]
    names = [name if name in known else by_key.get(name.casefold(), name) for name in typed]
    for name in names or [""]:
        if name not in known:
            raise InputError(
                f"There is no model family {name!r}. {nearest(name, known)} See `harness models`."
            )
    return list(dict.fromkeys(names))


def _record(family: Family, parts: dict[str, str], origin: FamilyRecord) -> FamilyRecord:
    return FamilyRecord(
        looked_in=origin.looked_in,
        version=origin.version,
        folder=f"{family.name}-{digest(parts)[:10]}",
        parts=parts,
        libraries={name: library_version(name) for name in family.libraries},
        estimator=family.estimator,
        fixed=family.fixed,
        dimensions=family.dimensions,
    )
