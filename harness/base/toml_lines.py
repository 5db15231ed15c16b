"""Writes a key of a TOML file on one line, so that a comment can follow it."""

from typing import Any

import tomli_w


def toml_pair(key: str, value: Any) -> str:
    if isinstance(value, dict):
        return toml_pair(key, 0)[:-1] + "{ " + ", ".join(toml_pair(*item) for item in value.items()) + " }"
    return "".join(part.strip() for part in tomli_w.dumps({key: value}).split("\n"))
