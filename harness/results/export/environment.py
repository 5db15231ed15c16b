"""The code that an exported model carries, and the packages that it needs."""

import json
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from harness.base.errors import InputError

_PACKAGE = Path(__file__).resolve().parents[2]
# Numbered, since a process keeps the first module of a name, which may be another export's.
LOADER = "harness_model_loader_4"
# It loads and serves, without the tracking server. 3.0 cannot start with a current FastAPI.
MLFLOW = "mlflow-skinny>=3.11.1,<4"


def carry_code(folder: Path) -> None:
    library = folder / "code" / "library" / "harness"
    for file in _PACKAGE.rglob("*.py"):
        if not file.is_relative_to(_PACKAGE / "_bundled"):  # A model holds the files of its spaces itself.
            _copy(file, library / file.relative_to(_PACKAGE))
    _copy(Path(__file__).with_name("loader.py"), folder / "code" / f"{LOADER}.py")


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def requirements(folder: Path) -> tuple[list[str], list[str]]:
    """Return the pinned packages that the model imports, and the data files that it needs from outside.

    The user's own modules are copied in, with the files that they read from beside them.
    """
    command = [sys.executable, "-B", "-P", Path(__file__).with_name("probe.py"), folder, *sys.path]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or ["it crashed"])[-1]
        raise InputError(f"The exported model fails on its example row: {cause}. Export another --model.")
    found = json.loads(done.stdout.splitlines()[-1])
    files = {name: Path(file) for name, file in found["files"].items() if file and Path(file).is_file()}
    installed, outside = _installed(files), set(found["opened"])
    for name, file in files.items():
        top = name.partition(".")[0]
        if (
            top not in {"harness", *installed, *sys.stdlib_module_names}
            and top in found["importers"]
            and not _is_pythons(file)
        ):
            parts = name.split(".") if file.stem == "__init__" else name.split(".")[:-1]
            _copy(file, place := folder.joinpath("code", "own", *parts, file.name))
            for data in map(Path, list(outside)) if b"__file__" in file.read_bytes() else ():
                if data.is_absolute() and data.is_relative_to(file.parent):
                    _copy(data, place.parent / data.relative_to(file.parent))
                    outside.discard(str(data))
    libraries = {*installed, *sys.stdlib_module_names} - {"cloudpickle"}  # That one imports for a pickle.
    needed = {
        f"{each.name}=={each.version.partition('+')[0]}"
        for name, distributions in installed.items()
        if set(found["importers"].get(name, ())) - libraries
        for each in distributions
    }
    return [MLFLOW, *sorted(needed, key=str.lower)], sorted(outside)


def _is_pythons(file: Path) -> bool:
    return file.is_relative_to(sys.base_prefix) or bool({"site-packages", "dist-packages"} & set(file.parts))


def _installed(files: dict[str, Path]) -> dict[str, list[metadata.Distribution]]:
    """Return the distributions of each top-level module, but for editable ones, which pip cannot find."""
    names, found = metadata.packages_distributions(), dict[str, list[metadata.Distribution]]()
    for module, file in files.items():
        top = module.partition(".")[0]
        if top not in found and top != "harness":
            distributions = map(metadata.distribution, dict.fromkeys(names.get(top, ())))
            own = [each for each in distributions if file.is_relative_to(str(each.locate_file("")))]
            found |= {top: own} if own else {}
    return found
