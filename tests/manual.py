"""Runs the manual's examples. As a program, it rewrites the output and the pictures that they show.

A comment above a block says what it is:

    <!-- needs ... -->       an example that is not run
    <!-- output 2 -->        what the example above printed last; with a number, only so many paragraphs
    <!-- file PATH 3 -->     the first lines of a file
    <!-- picture PATH -->    above an image, the file that it is a copy of
"""

import io
import re
import shlex
import shutil
import tempfile
import textwrap
from contextlib import chdir, redirect_stdout
from pathlib import Path

from harness.run import main
from tests.support import ROOT, TITANIC, save

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
_BLOCK = re.compile(
    r"(?:<!-- (?P<mark>[^>]*) -->\s*)?(?:```(?P<kind>\w+)\n(?P<text>.*?)```|!\[[^]]*\]\((?P<image>[^)]*)\))",
    re.DOTALL,
)


def examples(page):
    blocks = (each for each in _BLOCK.finditer(page.read_text("utf-8")) if each["kind"] and not each["mark"])
    return [(each["kind"], each["text"]) for each in blocks]


def _printed(function, *arguments, status=0):
    with redirect_stdout(io.StringIO()) as stream:
        assert (function(*arguments) or 0) == status
    return stream.getvalue()


def _as_in_a_terminal(text):
    def wrapped(line):
        indent = "  " if line.startswith(("- ", "  ")) else ""
        return (
            line
            if line.startswith("|") or not line
            else textwrap.fill(
                line, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
            )
        )

    return "".join(f"{wrapped(line)}\n" for line in text.rstrip().splitlines())


def run_examples(page):
    """Runs them in the working folder. Yields each block that shows a result, with the real one."""
    shutil.copytree(TITANIC, "data/titanic")
    names, printed = {"__name__": "example"}, ""
    for block in _BLOCK.finditer(page.read_text("utf-8")):
        (mark, *words), text = (block["mark"] or "example").split(), block["text"]
        if mark == "output":
            yield (
                block,
                _as_in_a_terminal("\n\n".join(printed.split("\n\n")[: int(words[0]) if words else None])),
            )
        elif mark == "file":
            yield block, "".join(Path(words[0]).read_text("utf-8").splitlines(True)[: int(words[1])])
        elif mark == "picture":
            yield block, Path(words[0]).read_text("utf-8")
        elif mark != "example" or block["image"]:
            continue
        elif file := re.match(r"# (\S+\.(toml|py))\n", text):
            save(file[1], text)
        elif block["kind"] == "python":
            printed = _printed(exec, text, names)
        else:
            assert block["kind"] == "sh", "Output needs a comment that says where it comes from."
            for line in re.findall(r"^harness (.*)", text, re.MULTILINE):
                status = int(line.partition("# exit status")[2] or 0)
                printed = _printed(main, shlex.split(line, comments=True), status=status)


def refresh(page):
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        results = list(run_examples(page))
    for block, real in reversed(results):
        if block["image"]:
            (page.parent / block["image"]).write_text(real, "utf-8")
        else:
            text = text[: block.start("text")] + real + text[block.end("text") :]
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    for each in PAGES:
        refresh(each)
