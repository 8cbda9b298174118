"""`lint`, `convert`, `steps` and the files that `steps` generates."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

import transform_script
from tests.support.commands import ROOT, TEXT, YAML, write
from transform_script.cli import main
from transform_script.language.files import write_schedule
from transform_script.language.schema import json_schema
from transform_script.steps import all_steps


def test_lint_reports_on_every_file(cli):
    write("bad.yaml", YAML.replace("sizes", "size").replace("vectorize", "vectorise"))
    result = cli(f"lint bad.yaml s.tfs missing.tfs {write('bad.tfs', 'cse(x)')}", 1)
    places = [line.partition(": error")[0] for line in result.stderr.splitlines() if ": error" in line]
    assert (places, result.stdout) == (["bad.yaml:6:34", "bad.yaml:10:5", "missing.tfs:1:1", "bad.tfs:1:5"], "")


def test_lint_fails_on_warnings_only_if_strict(cli):
    write("unused.tfs", "x = 1")
    assert "warning: `x` is never used" in cli("lint unused.tfs").stderr == cli("lint --strict unused.tfs", 1).stderr


def test_convert(cli):
    assert cli("convert s.yaml").stdout == TEXT.replace("matmul, sizes", "target=matmul, sizes").replace(
        "producer(", "producer(target="
    )
    write("again.yaml", cli("convert s.tfs --to yaml").stdout)
    assert cli("apply p.mlir -s again.yaml").stdout == cli("apply p.mlir -s s.tfs").stdout


def test_a_schedule_of_no_steps_can_be_read_back(cli):
    cli(f"convert {write('none.yaml', 'steps: []')} -o none.tfs")
    assert transform_script.load("none.tfs").body == ()


def test_a_suggestion_lints_clean_and_is_right(cli):
    write("first.tfs", cli("suggest p.mlir --cpu haswell").stdout)
    assert cli("lint first.tfs").output == ""
    assert "vector." in cli("apply p.mlir -s first.tfs --check").stdout


def test_steps_lists_them_all(cli):
    assert sorted(line.split()[0] for line in cli("steps").stdout.splitlines() if line.startswith(" ")) == sorted(
        all_steps()
    )


def test_steps_shows_one(cli, refusal):
    shown = cli("steps unroll").stdout
    assert (
        shown.startswith("unroll(target, factor")
        and "a positive integer" in shown
        and "Example: unroll(loops[-1], 4)" in shown
    )
    assert "did you mean `unroll`" in refusal("steps unrol")


@pytest.mark.parametrize(("format", "path"), [("markdown", "docs/steps.md"), ("schema", "docs/schedule.schema.json")])
def test_generated_files_are_current(cli, format, path):
    is_current = cli(f"steps --format {format}").stdout == (ROOT / path).read_text()
    assert is_current, f"run: transform-script steps --format {format} -o {path}"


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(json.dumps(json_schema()))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


EVERY_FORM = """
include "lib/gemm.tfs"
def f(op, n=2) { return tile(op, sizes=[n]) }
param n = 4 in [2, 4]
for op in match("linalg.matmul") { a, b = f(op) }
x = n + 1
require x <= 9
repeat 2 { any_order { cse(); optional { dce() } } }
first_of { licm() } or {}
choose { cse() } or { dce() }
"""


def test_the_schema_takes_what_the_reader_takes(validator):
    schedules = [transform_script.load(path) for path in (ROOT / "schedules").rglob("*.*")]
    schedules += [
        transform_script.parse(text) for text in (EVERY_FORM, *(step.example for step in all_steps().values()))
    ]
    texts = [YAML, *(path.read_text() for path in (ROOT / "schedules").glob("*.yaml"))]
    for text in texts + [write_schedule(schedule, "yaml") for schedule in schedules]:
        assert validator.is_valid(yaml.safe_load(text)), text


@pytest.mark.parametrize(
    "text",
    [
        "version: 2\nsteps: []",
        "version: 1",
        "steps: []\nstep: []",
        "steps: []\nparams: {n: {choices: [1]}}",
        "steps: [{tile: {target: m, size: [4]}}]",
        "steps: [{tile: {target: m}}]",
        "steps: [{tile: m}]",
        "steps: [{tile: {target: m, sizes: 4}}]",
        "steps: [{tile: {target: m, sizes: [4], parallel: 1}}]",
        "steps: [{bufferize: {layout: packed}}]",
        "steps: [{cse: m, dce: m}]",
        "steps: [{for: op, do: []}]",
        "steps: [{choose: []}]",
        "steps: [{repeat: 2, do: [{unroll: {target: 3, factor: 2}}]}]",
    ],
)
def test_the_schema_refuses_what_is_refused(validator, cli, text):
    assert not validator.is_valid(yaml.safe_load(text))
    Path("bad.yaml").write_text(text.replace("steps: [{", "steps: [{match: a.b, as: m}, {", 1))
    assert "error" in cli("lint bad.yaml", 1).stderr


def test_the_manual_has_every_command_and_flag():
    words = set(re.findall(r"[\w-]+", (ROOT / "docs" / "commands.md").read_text()))
    for name in main.list_commands(None):
        flags = [flag for parameter in main.get_command(None, name).params for flag in parameter.opts if flag[0] == "-"]
        assert {name, *flags} - words == set()
