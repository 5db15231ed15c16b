"""Run as a script: predicts an exported model's example, and prints the modules and files that this uses.

What a library imports of its own accord is left out: LightGBM imports matplotlib, if that is installed.
"""

import builtins
import json
import pickle
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any


def main(folder: Path) -> None:
    importers: dict[str, set[str]] = {}  # By top-level module, those that import it.
    usual_import = builtins.__import__

    def noting_import(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if not level:
            importer = str(sys._getframe(1).f_globals.get("__name__") or "builtins")  # A template has none.
            importers.setdefault(name.partition(".")[0], set()).add(importer.partition(".")[0])
        return usual_import(name, globals, locals, fromlist, level)

    vars(builtins)["__import__"] = noting_import
    import pandas as pd

    from harness.base.data_files import opened_files
    from harness.base.errors import InputError

    content, example = ((folder / name).read_bytes() for name in ("model.pkl", "input_example.json"))
    with opened_files() as opened:
        model = pickle.loads(content)
        try:
            model.predict(pd.DataFrame(**json.loads(example)))
        except InputError:  # A schema may refuse a made-up row. The rest must still be seen at work.
            for each in getattr(model, "each", [model]):
                each.reading_with(replace(each.parser, checks=None)).predict(
                    pd.DataFrame(**json.loads(example))
                )
    if (code := model.parser.features) and code.data:
        home = code.data.home
        opened = [
            name for name in opened if not (home / code.data.working_folder / name).is_relative_to(home)
        ]
    files = {
        name: getattr(vars(module).get("__spec__"), "origin", None)
        for name, module in sys.modules.copy().items()
        if hasattr(module, "__dict__")
    }
    importing = {name: sorted(each) for name, each in importers.items()}
    print("\n" + json.dumps({"importers": importing, "files": files, "opened": opened}))


if __name__ == "__main__":
    # The folder's copy of the code comes first, then whatever the exporting process can import.
    sys.path[:] = [str(Path(sys.argv[1], "code", "library")), *sys.argv[2:]]
    main(Path(sys.argv[1]))
