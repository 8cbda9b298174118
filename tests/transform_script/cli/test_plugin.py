"""The package in examples/plugin, built and installed by pip."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import COMMAND, ROOT, write

TEXT = 'param size = 2 in [2, 4]\ntile_square(match("linalg.matmul"), size=size)\n'
YAML = "version: 1\nsteps:\n  - {match: linalg.matmul, as: m}\n  - tile_square: {target: m, size: 2}\n"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(ROOT / "examples" / "plugin", folder / "source")  # pip builds in the folder it is given
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", *offline, "--target", folder / "site", source], check=True
    )
    return folder / "site"


def run(site, line, status=0):
    done = subprocess.run(
        [*COMMAND, *line.split()], env=os.environ | {"PYTHONPATH": str(site)}, capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(("name", "text"), [("square.tfs", TEXT), ("square.yaml", YAML)], ids=["text", "yaml"])
def test_both_spellings(site, cli, refusal, name, text):
    write("plain.tfs", 'tile(match("linalg.matmul"), sizes=[2, 2])')
    assert run(site, f"apply p.mlir -s {write(name, text)}") == cli("apply p.mlir -s plain.tfs").stdout
    assert "there is no step `tile_square`" in refusal(f"apply p.mlir -s {name}")


def test_lint(site):
    said = run(site, f"lint {write('good.tfs', TEXT)} {write('bad.yaml', YAML.replace('size:', 'sise:'))}", 1)
    assert said.startswith("bad.yaml:4:") and "did you mean `size`" in said


def test_reference_and_schema(site):
    assert run(site, "steps tile_square").startswith("tile_square(target, size=32)\n")
    assert '"tile_square"' in json.dumps(json.loads(run(site, "steps --format schema"))["definitions"])


def test_tune(site):
    run(site, f"tune p.mlir -s {write('square.tfs', TEXT)} -o best.tfs --objective ops --trials 2")
    assert "tile_square(" in Path("best.tfs").read_text()
    assert "tensor<4x4xf32>" in run(site, "apply p.mlir -s best.tfs")  # larger tiles mean fewer trips


def test_a_refusal_points_at_the_call(site):
    write("wrong.tfs", 'tile_square(match("tensor.empty"))')
    said = run(site, "apply p.mlir -s wrong.tfs", 1)
    assert said.startswith("wrong.tfs:1:1: error: cannot apply `tile_square`") and "`tensor.empty` has no loops" in said


def test_a_broken_plugin_is_named(site, folder):
    broken = shutil.copytree(site, folder / "broken", ignore=shutil.ignore_patterns("__pycache__"))
    write(broken / "square_tiles.py", "import no_such_module")
    said = run(broken, "lint s.tfs", 1)
    assert "the installed step plugin `square_tiles` does not load" in said and "Traceback" not in said
