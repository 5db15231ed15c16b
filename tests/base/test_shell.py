import sys

import pytest

from harness.base.shell import command_line, words_of

WORDS = ["harness", "--train", r"C:\my tables\a&b.csv", "--target", 'size "net"', "it's", "a,b", ""]


@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_a_command_splits_into_its_words(monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    assert words_of(command_line(WORDS)) == WORDS


def test_windows_gets_double_quotes(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_line(WORDS[1:4]) == r'--train "C:\my tables\a&b.csv" --target'
