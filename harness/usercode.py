"""The one loader of users' Python files."""

import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.errors import InputError, describe
from harness.toml_files import read_source


@dataclass(frozen=True)
class Code:
    """A file's text. It travels with whatever uses it, so workers and saved models need no file."""

    path: str
    source: str

    @classmethod
    def read(cls, path: Path) -> "Code":
        return cls(str(path), read_source(path))

    def module(self) -> ModuleType:
        # Named by content: an edited file is a new module, and a user's name never hides a package.
        name = "harness_user_" + hashlib.sha256(self.source.encode()).hexdigest()[:16]
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = self.path
            try:
                exec(compile(self.source, self.path, "exec", dont_inherit=True), module.__dict__)
            except (Exception, SystemExit) as error:
                del sys.modules[name]
                raise InputError(f"{self.path} fails when imported: {describe(error)}. Fix it.") from None
        return sys.modules[name]

    def attribute(self, name: str) -> Any:
        if not hasattr(self.module(), name):
            raise InputError(f"{self.path} does not define {name!r}. Add it, or check the spelling.")
        return getattr(self.module(), name)

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickling imports the file, so objects of its classes that follow in the pickle can load.
        return _imported, (self.path, self.source)


def _imported(path: str, source: str) -> Code:
    code = Code(path, source)
    code.module()
    return code
