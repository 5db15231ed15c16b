"""The files that `check` and `score` write into a folder of the user's: a page, its JSON, and groups.csv."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from harness.base.errors import InputError
from harness.report.render.csv import csv_text
from harness.store.folder import DAMAGE
from harness.store.writing import replace_files

_GROUPS = "groups.csv"


@dataclass(frozen=True)
class PageFiles:
    command: str  # It names the files too.
    mark: str  # A key by which its JSON is known.
    parts: str  # The key under which that may have several parts, each with its own groups.

    @property
    def _names(self) -> list[str]:
        return [f"{self.command}.json", f"{self.command}.html"]

    def refuse_overwriting(self, source: Path | None, to: Path, has_groups: bool) -> None:
        if to.is_file() or (to.suffix.lower() in (".html", ".json", ".csv") and not to.is_dir()):
            raise InputError(f"--to {to} names a file. Name a folder, which will get {self._names[1]}.")
        for path in (to / name for name in [*self._names, *([_GROUPS] if has_groups else [])]):
            is_input = source and path.exists() and source.exists() and source.samefile(path)
            if is_input or (path.exists() and path.name not in self._written_before(to)):
                raise InputError(
                    f"--to {to} would overwrite {path}, which `{self.command}` did not write. Name another "
                    "folder."
                )

    def _written_before(self, to: Path) -> list[str]:
        """Return the files of an earlier command there. Its JSON says what they are."""
        try:
            earlier = json.loads((to / self._names[0]).read_bytes())
            if self.mark not in earlier:
                return []
            lines = sum(
                len(each.get("groups", ())) for each in earlier.get(self.parts, {"": earlier}).values()
            )
        except DAMAGE:
            return []
        with suppress(*DAMAGE):
            groups = pd.read_csv(to / _GROUPS, nrows=lines + 1)
            is_a_runs = (to / "run.json").exists()
            if (
                len(groups) == lines
                and list(groups.columns[:3]) == ["column", "value", "rows"]
                and not is_a_runs
            ):
                return [*self._names, _GROUPS]
        return self._names

    def save(self, to: Path, content: dict[str, Any], page: str, groups: pd.DataFrame | None) -> None:
        as_json = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
        texts = dict(zip(self._names, (as_json, page), strict=True))
        if groups is not None:
            texts[_GROUPS] = csv_text(groups)
        files = {name: text.encode(errors="replace") for name, text in texts.items()}
        replace_files(to, files, self._written_before(to))
