"""Pickles objects from a script or notebook, with the code that another process could not import."""

import hashlib
import io
import pickle
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle


class _PortablePaths:
    def reducer_override(self, value: Any) -> Any:
        if type(value) is type(Path()):  # Windows cannot load a PosixPath, nor Linux a WindowsPath.
            return Path, (value.as_posix(),)
        return getattr(super(), "reducer_override", lambda _: NotImplemented)(value)


class PortablePickler(_PortablePaths, pickle.Pickler):
    pass


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if not isinstance(value, type) or reduced is NotImplemented or len(reduced) == 2:
            return reduced
        # With a class's tracking id, loading it in this process would overwrite the user's own class.
        make, (*arguments, _, extra), *rest = reduced
        return make, (*arguments, None, extra), *rest


class _PortableCloudPickler(_PortablePaths, _Pickler):
    pass


class _Describer(_Pickler):
    """Leaves out what differs from one process to the next: file names, line numbers, the order of sets."""

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented and len(reduced) > 2:
            reduced[2][0].pop("__firstlineno__", None)  # From Python 3.13 on, a class has it.
        return reduced

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, set | frozenset):
            return repr(sorted(map(repr, value))).encode()
        # Pickle would otherwise note which equal strings are one object.
        return repr(value).encode() if isinstance(value, str) else None


def _is_local(name: str, module: Any) -> bool:
    """Whether it is a file of the user's own that Python imported, and no installed package."""
    if not isinstance(module, ModuleType) or name.partition(".")[0] in {"harness", *sys.stdlib_module_names}:
        return False
    file = str(getattr(vars(module).get("__spec__"), "origin", ""))
    is_installed = re.search(r"[\\/](site|dist)-packages[\\/]", file)
    return file.endswith(".py") and module.__name__ == name and not is_installed


def dumps(value: Any, pickler: type[_Pickler] = _PortableCloudPickler) -> bytes:
    registered, stream = cloudpickle.list_registry_pickle_by_value(), io.BytesIO()
    local = [
        each for name, each in sys.modules.copy().items() if name not in registered and _is_local(name, each)
    ]
    for module in local:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickler(stream, protocol=5).dump(value)
    finally:
        for module in local:
            cloudpickle.unregister_pickle_by_value(module)
    return stream.getvalue()


def fingerprint(value: Any) -> str:
    """Return a hash that is the same in every process that builds the same object from the same code."""
    return hashlib.sha256(dumps(value, _Describer)).hexdigest()[:16]


def loads_with(pickled: bytes, stand_ins: Mapping[Any, Callable[[], Any]]) -> Any:
    """Unpickle. Where that would call a key of `stand_ins`, its value is called."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            return next((stand_ins[each] for each in stand_ins if each is found), found)

    return Unpickler(io.BytesIO(pickled)).load()
