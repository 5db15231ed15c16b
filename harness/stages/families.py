"""Decides which families a search covers, and which of their stored trials still hold."""

from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import InputError, listing, nearest
from harness.report.text import bullets, page, plain, table
from harness.resources import library_version
from harness.spaces.family import Family, baseline_space, make_family
from harness.spaces.space import (
    BUILT_IN_ROWS,
    OtherTask,
    Unavailable,
    check_space,
    load_space,
    space_files,
    space_folders,
)
from harness.stages.identity import digest, family_parts, table_parts
from harness.stages.inputs import Inputs
from harness.stages.request import Request
from harness.store.manifest import FamilyRecord, Manifest
from harness.store.trials import family_folder, trial_files


@dataclass
class Plan:
    families: dict[str, Family] = field(default_factory=dict)
    records: dict[str, FamilyRecord] = field(default_factory=dict)
    # Families that this command does not extend, with the number of trials that they had.
    resting: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    restarts: list[str] = field(default_factory=list)


def plan_families(request: Request, inputs: Inputs, earlier: Manifest | None) -> Plan:
    """The chosen families and every stored one: hiding a family that lost would bring the bias back."""
    folders = space_folders(request.settings.spaces)
    sources = {name: (path, folders) for name, path in space_files(folders).items()}
    stored = earlier.families if earlier else {}
    copies = _copies_to_use(request, request.stored.families if request.stored else stored, sources, folders)
    for name, record in copies.items():
        copy = family_folder(request.folder, record) / "space"
        sources[name] = (copy / f"{name}.toml", [copy])
    chosen = _chosen(request.settings.models, list(sources))
    plan, shared = Plan(), table_parts(inputs)
    for name in dict.fromkeys(
        ["baseline", *chosen, *(name for name, record in stored.items() if record.folder)]
    ):
        before = stored.get(name)
        try:
            space = (
                baseline_space(inputs.rows.goal.metric_name)
                if name == "baseline"
                else load_space(*sources[name])
            )
            family = plan.families[name] = make_family(space, inputs.rows, _width(inputs))
        except (Unavailable, InputError) as error:
            broken = isinstance(error, InputError)
            if broken:
                plan.warnings.append(f"A search-space file is broken, and was left out. {error}")
            if before or request.settings.models or not isinstance(error, OtherTask):
                # Its trials stay on disk, and count again once the file is mended.
                record = before or FamilyRecord()
                plan.records[name] = record.model_copy(
                    update={"status": "failed" if broken else "skipped", "reason": str(error)}
                )
            continue
        looked_in = copies[name].looked_in if name in copies else [str(folder) for folder in folders]
        record = plan.records[name] = _record(family, shared | family_parts(family), looked_in)
        if before and before.folder and before.parts != record.parts:
            changed = [part for part in record.parts if before.parts.get(part) != record.parts[part]]
            plan.restarts.append(f"{name} is searched again, because {listing(changed)} changed.")
        if before and name != "baseline" and (name not in chosen or request.refit_only):
            plan.resting[name] = len(trial_files(request.folder, before))
    if inputs.rows.weights is not None and (
        unweighted := [n for n, f in plan.families.items() if not f.takes_weights]
    ):
        plan.warnings.append(
            f"Cannot take weights, so fitted without them but scored with them: {listing(unweighted, 20)}."
        )
    if chosen and all(name in plan.records and plan.records[name].status == "failed" for name in chosen):
        raise InputError("\n".join(plan.records[name].reason for name in chosen))
    return plan


def _copies_to_use(
    request: Request, stored: dict[str, FamilyRecord], found: Container[str], folders: list[Path]
) -> dict[str, FamilyRecord]:
    """The stored families whose files are gone, so that the run's own copies stand in."""
    offered = space_files([request.settings.spaces]) if request.settings.spaces else {}

    def is_gone(name: str, record: FamilyRecord) -> bool:
        # With no table named, a bundled file must not silently replace the user's file of the same name.
        moved = request.stored is not None and not set(map(Path, record.looked_in)) <= set(folders)
        return name not in found or (moved and name not in offered)

    return {name: r for name, r in stored.items() if r.folder and name != "baseline" and is_gone(name, r)}


def _width(inputs: Inputs) -> int:
    """About how many columns a model sees."""
    features, widths = inputs.data.features, {"text": 40, "date": 7}
    roles = inputs.data.reader.roles.items()
    return sum(
        min(4, len(features[name].cat.categories)) if role == "categorical" else widths.get(role, 1)
        for name, role in roles
    )


def _chosen(models: list[str] | None, known: list[str]) -> list[str]:
    if models is None:
        return [name for name in known if name not in BUILT_IN_ROWS]
    spelt = {name.casefold(): name for name in known}
    names = [part.strip() for item in models for part in item.split(",") if part.strip()]
    names = [
        name if name in known else spelt.get(name.casefold(), name)
        for name in names
        if name not in BUILT_IN_ROWS
    ]
    for name in names or [""]:
        if name not in known:
            raise InputError(
                f"There is no model family {name!r}. {nearest(name, known)} `harness models` lists them."
            )
    return list(dict.fromkeys(names))


def _record(family: Family, parts: dict[str, str], looked_in: list[str]) -> FamilyRecord:
    return FamilyRecord(
        looked_in=looked_in,
        folder=f"{family.name}-{digest(parts)[:10]}",
        parts=parts,
        libraries={name: library_version(name) for name in family.libraries},
        estimator=family.estimator,
        fixed=family.fixed,
        dimensions=family.dimensions,
    )


def list_families(spaces: Path | None) -> str:
    folders = space_folders(spaces)
    lines, problems = [], []
    for name, path in space_files(folders).items():
        tasks, status = "", "available"
        try:
            space = load_space(path, folders)
            tasks = ", ".join(space.tasks)
            for task in space.tasks:
                check_space(space, task)
            if space.declared.max_rows:
                status += f" to {space.declared.max_rows:,} rows"
        except (Unavailable, InputError) as error:
            status = "unavailable" if isinstance(error, Unavailable) else "broken"
            problems.append(plain(f"{name} is {status}: {error}"))
        lines.append([plain(name), tasks, status, plain(path)])
    return page([table(["family", "tasks", "status", "file"], lines, range(4)), bullets(problems)])
