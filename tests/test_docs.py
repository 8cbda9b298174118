"""Runs every example in the README and the docs.

A fence with `title="NAME"` is saved under that name. A `console` fence is a transcript, in which `...` stands for any
text; in one marked `measured`, any number stands for any other. An untitled `python` fence is run, and untitled
payloads and schedules must be readable.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import payload_ir
import transform_script

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r'^```(\w*)( measured)?(?: title="([^"]+)")?\n(.*?)^```$', re.M | re.S)
NUMBER = re.compile(r"\b\d+(\.\d+)?")


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 600}
    return subprocess.run(
        command, shell=isinstance(command, str), cwd=folder, env={**os.environ, "PATH": path}, **options
    )


def matches(expected, output):
    lines = (
        r"(?:.*\n)*?" if line.strip() == "..." else ".*".join(map(re.escape, line.rstrip().split("..."))) + r"\n"
        for line in expected.rstrip().splitlines()
    )
    return re.fullmatch("".join(lines), "".join(f"{line.rstrip()}\n" for line in output.rstrip().splitlines()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path):
    for folder in ("workloads", "schedules", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    script = ""
    for language, is_measured, title, text in FENCE.findall(page.read_text()):
        if title:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(text)
        elif language == "console":
            for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
                done = run(command, tmp_path)
                expected = NUMBER.sub("...", expected) if is_measured else expected
                assert matches(expected, done.stdout), f"$ {command}\n{done.stdout}"
                assert done.returncode == 0 or "error" in expected.lower() or "warning" in expected, command
        elif language == "python":
            script += text
        elif language == "mlir":
            payload_ir.parse(text)
        elif language in ("tfs", "yaml"):
            (tmp_path / f"example.{language}").write_text(text)
            transform_script.load(tmp_path / f"example.{language}")
    if "import torch" in script:
        pytest.importorskip("torch_mlir")
    if script:
        done = run([sys.executable, "-c", script], tmp_path)
        assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", FENCE.sub("", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []
