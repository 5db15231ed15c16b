"""The commands that read the inputs and fit nothing: `validate`, `init` and `models`."""

from pathlib import Path

from harness.base.errors import InputError
from harness.base.resources import usable_cores
from harness.prepare.families import plan_families
from harness.prepare.fold_plan import ALWAYS_ALL_FOLDS
from harness.prepare.inputs import Inputs, read_inputs
from harness.prepare.location import Flags, table_name
from harness.prepare.request import Request, resolve_request
from harness.prepare.targets import read_each, resolve_several, with_targets
from harness.report.pages import listings
from harness.report.render.text import say
from harness.spaces.space import availability, space_files, space_folders
from harness.store.writing import is_stream, output
from harness.tables.dataset.template import dataset_file


def validate(flags: Flags, jobs: int | None) -> str:
    flags, cores = with_targets(flags), min(jobs or usable_cores(), usable_cores())
    if not isinstance(flags["target"], list):
        return _reading(request := resolve_request(flags), read_inputs(request, cores))
    several = resolve_several(flags, resume=False, continues=None)
    return "\n".join(map(_reading, several.requests, read_each(several, cores)))


def _reading(request: Request, inputs: Inputs) -> str:
    if request.settings.models or request.settings.spaces:
        inputs.warnings.extend(plan_families(request, inputs.table, None).warnings)
    test_rows = len(inputs.test.features) if inputs.test else 0
    return listings.reading(
        inputs.data,
        inputs.rows,
        request.settings.gap,
        test_rows,
        bool(inputs.labels),
        inputs.decisions,
        inputs.notes,
        inputs.warnings,
    )


def models(spaces: Path | None) -> str:
    folders = space_folders(spaces)
    return listings.families([availability(path, folders) for path in space_files(folders).values()])


def init(flags: Flags, to: Path | None) -> str:
    request = resolve_request(flags, continues=False)
    path = to or Path(flags.get("out") or "", f"{table_name(flags)}.toml")
    if request.folder.owns(path):
        raise InputError(f"--to {path} is the name of a run's own file. Name another.")
    if path.is_dir() or (path.exists() and path.stat().st_size and not is_stream(path)):
        raise InputError(f"{path} exists, and may hold your edits. Delete it, or name another with --to.")
    inputs = read_inputs(request)
    settings = inputs.settings
    if (
        inputs.shape.rows <= ALWAYS_ALL_FOLDS and inputs.fold_plan.folds > 1
    ):  # On more rows, the key would rule out a holdout.
        settings = settings.model_copy(update={"folds": inputs.fold_plan.folds})
    links = list(inputs.history.links.values()) if inputs.history else []
    text = dataset_file(inputs.data, settings, inputs.decisions, links, path)
    with output(path) as stream:
        stream.write(text)
    say(f"Wrote {path}. Edit it, then run: harness all --dataset {path}")
    return "" if is_stream(path) else text
