"""Where each family's files come from: the folders of spaces, or a stored run's own copy."""

from dataclasses import dataclass
from pathlib import Path

from harness.base.errors import InputError
from harness.base.resources import VERSION
from harness.prepare.request import Request
from harness.spaces.space import Space, load_space, space_files, space_folders
from harness.spaces.syntax import BUILT_IN_ROWS
from harness.store.manifest import FamilyRecord, load_manifest
from harness.store.trials import space_copy


@dataclass(frozen=True)
class Source:
    folders: list[Path]  # A later one wins.
    looked_in: list[str]  # This and `version` go into the family's record.
    version: str
    note: str = ""

    def load(self, name: str) -> Space:
        return load_space(space_files(self.folders)[name], self.folders)


def family_sources(request: Request, resumed: dict[str, FamilyRecord]) -> dict[str, Source]:
    """Return a source for every family that has a file, or a copy in the run.

    The copy replaces files that are out of reach, or that an upgrade has changed. It wins over the bundled
    files, and the user's own files win over it, so that their edits count.
    """
    spaces = request.settings.spaces
    bundled, *others = folders = space_folders(spaces)
    own = [folder for folder in others if folder != bundled]  # In a checkout, ./search_spaces is bundled.
    if request.origin:
        records = load_manifest(request.origin).families.items()
        return {
            name: Source([bundled, space_copy(request.origin, record)], record.looked_in, record.version)
            for name, record in records
            if record.folder and name != "baseline" and not record.is_twin
        }
    sources = dict.fromkeys(space_files(folders), Source(folders, list(map(str, folders)), VERSION))
    # A run that supplies the table supplies its files too, even with --fresh.
    for name, record in (request.stored.families if request.stored else resumed).items():
        if name == "baseline" or not record.folder or record.is_twin:
            continue
        copy, origin = space_copy(request.folder, record), (record.looked_in, record.version)
        if request.stored and not set(map(Path, record.looked_in)) <= set(folders):  # The run has moved.
            sources[name] = Source([bundled, copy, *([spaces] if spaces else [])], *origin)
        elif name not in sources:
            sources[name] = Source([bundled, copy, *own], *origin)
        elif name in resumed and record.version != VERSION and _differs(copy, bundled):
            note = f"{name} keeps the bundled files of harness {record.version}. --fresh renews them."
            sources[name] = Source([bundled, copy, *own], *origin, note)
    for name, folder in request.settings.estimators.items():
        if name.casefold() in {each.casefold() for each in [*space_files(folders), *BUILT_IN_ROWS]}:
            raise InputError(
                f"{name!r} is already a row of the leaderboard. Give your estimator another name."
            )
        sources[name] = Source([bundled, folder], [], VERSION)
    return sources


def _differs(copy: Path, folder: Path) -> bool:
    pairs = ((file, folder / file.relative_to(copy)) for file in copy.rglob("*.*"))
    return any(now.is_file() and now.read_bytes() != then.read_bytes() for then, now in pairs)
