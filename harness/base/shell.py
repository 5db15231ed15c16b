"""Commands that users copy into their shell. cmd and PowerShell both read double quotes."""

import re
import shlex
import sys
from collections.abc import Iterable

_PLAIN = re.compile(r"[\w+=:./\\-]+")
_WORD = re.compile(r'"((?:[^"]|"")*)"|(\S+)')


def command_line(words: Iterable[object]) -> str:
    texts = list(map(str, words))
    if sys.platform != "win32":
        return shlex.join(texts)
    return " ".join(each if _PLAIN.fullmatch(each) else '"' + each.replace('"', '""') + '"' for each in texts)


def words_of(line: str) -> list[str]:
    if sys.platform != "win32":
        return shlex.split(line)
    return [plain or quoted.replace('""', '"') for quoted, plain in _WORD.findall(line)]
