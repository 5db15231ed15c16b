"""The manual as a site. As a program, it rewrites the page of flags."""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from harness.base.settings import FLAGS, flag_name
from harness.run import cli
from tests.support import ROOT

FLAGS_PAGE = ROOT / "docs/reference/flags.md"
_INTRODUCTION = """\
# Flags

<!-- `make docs-output` writes this page from the help texts. -->

These are the flags of [every command](commands.md), in alphabetical order. [My situation](../index.md#my-situation) leads from a task to its flag.
"""  # noqa: E501


def flags():
    """By flag, and then by its usage and help text, the commands that take it."""
    found = {}
    for name, command in {"harness": cli, **cli.commands}.items():
        context = click.Context(command, **cli.context_settings)
        for option in command.get_params(context):
            if isinstance(option, click.Option):
                flag = max(option.opts, key=len)
                usage = " ".join(filter(None, [", ".join(sorted(option.opts, key=len)), option.metavar]))
                found.setdefault(flag, {}).setdefault((usage, option.help), []).append(name)
    return dict(sorted(found.items()))


def flags_page():
    parts = [_INTRODUCTION]
    for flag, meanings in flags().items():
        parts.append(f"## `{flag}`\n")
        for (usage, text), names in meanings.items():
            takers = "every command" if len(names) > len(cli.commands) else f"`{'`, `'.join(names)}`"
            parts.append(f"`{usage}`: {text}\n\nFor {takers}.\n")
    return "\n".join(parts)


def build(folder, *options):
    """Builds `folder`/docs into `folder`/site, with the manual's settings."""
    shutil.copy(ROOT / "zensical.toml", folder)
    command = [sys.executable, "-m", "zensical", "build", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


def test_the_page_of_flags_says_what_the_help_says():
    assert set(map(flag_name, FLAGS)) < set(flags())
    assert FLAGS_PAGE.read_text("utf-8") == flags_page(), "To renew it, run: make docs-output"


def test_the_navigation_has_every_page_once():
    """Zensical does not check that."""
    navigation = tomllib.loads((ROOT / "zensical.toml").read_text("utf-8"))["project"]["nav"]
    pages = [page.relative_to(ROOT / "docs").as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert sorted(re.findall(r"[\w/-]+\.md", str(navigation))) == sorted(pages)


def test_every_picture_is_there_and_has_a_background_of_its_own():
    """Without one, its dark text would be lost in dark mode."""
    for page in ROOT.glob("docs/**/*.md"):
        for image in re.findall(r"!\[[^]]*\]\(([^)]*)\)", page.read_text("utf-8")):
            content = (page.parent / image).read_bytes()
            assert not image.endswith(".svg") or b'<rect width="100%" height="100%" fill="#fff"/>' in content


@pytest.mark.parametrize(
    ("link", "fault"), [("index.md#here", ""), ("gone.md", "page"), ("index.md#gone", "anchor")]
)
@pytest.mark.slow(one_in=3)
def test_a_broken_link_or_anchor_fails_the_build(link, fault):
    Path("docs").mkdir()
    Path("docs/index.md").write_text(f"# Here\n\n[A link]({link})\n")
    built = build(Path.cwd(), "--strict")
    assert bool(built.returncode) == bool(fault), built.stderr
    assert not fault or f"{fault} does not exist" in built.stderr


if __name__ == "__main__":
    FLAGS_PAGE.write_text(flags_page(), "utf-8")
