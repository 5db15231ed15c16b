"""The one loader of users' Python files, and of the files that stand for their Python objects."""

import base64
import hashlib
import re
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.base.data_files import DataFiles
from harness.base.errors import InputError, describe
from harness.base.pickling import dumps, fingerprint
from harness.base.toml_files import read_source

_OBJECT_HEADING = re.compile(r"# (.+), pickled by harness\. Fingerprint \w+\.\n")


def object_source(value: Any, name: str, title: str) -> str:
    """Return the text of a file that defines `name` as this object. Messages call that file `title`."""
    try:
        heading = f"# {title}, pickled by harness. Fingerprint {fingerprint(value)}.\n"
        content = base64.b64encode(dumps(value))
    except Exception as error:
        raise InputError(
            f"{title} cannot be sent to workers: {describe(error)}. Make it work without open files, "
            "connections or locks."
        ) from None
    return f"{heading}import base64, pickle\n{name} = pickle.loads(base64.b64decode({content!r}))\n"


def stable_text(source: str) -> str:
    """Return what tells whether a file has changed. One object's pickles differ between processes."""
    heading = _OBJECT_HEADING.match(source)
    return heading[0] if heading else source


@dataclass(frozen=True)
class Code:
    """A file's text. It travels with whatever uses it, so workers and saved models need no file."""

    path: str
    source: str
    data: DataFiles | None = None  # The files that it opens.

    def __repr__(self) -> str:
        return f"Code({Path(self.path).name!r})"

    @classmethod
    def read(cls, path: Path) -> "Code":
        heading = _OBJECT_HEADING.match(source := read_source(path))
        return cls(heading[1] if heading else str(path), source)

    @property
    def module_name(self) -> str:
        """It follows the content: an edited file is a new module, and a user's name never hides a package."""
        content = self.source + (self.data.digest if self.data else "")
        return "harness_user_" + hashlib.sha256(content.encode()).hexdigest()[:16]

    def running(self) -> AbstractContextManager[None]:
        """The context in which its functions find their data files."""
        return self.data.in_reach() if self.data else nullcontext()

    def module(self) -> ModuleType:
        if (name := self.module_name) not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(self.data.home / self.data.code_file) if self.data else self.path
            try:
                with self.running():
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
        return _imported, (self.path, self.source, self.data)


def _imported(path: str, source: str, data: DataFiles | None = None) -> Code:
    code = Code(path, source, data)
    code.module()
    return code


def whole_text(code: Code) -> bytes:
    """Return all that travels with the code: its source, the object that it may hold, and its data files."""
    parts = [code.source.encode(errors="replace")]
    if _OBJECT_HEADING.match(code.source):
        parts = [base64.b64decode(each) for each in re.findall(r"b64decode\(b'(.*?)'\)", code.source)]
    return b"\n".join([*parts, *(content for _, content in (code.data.contents if code.data else ()))])
