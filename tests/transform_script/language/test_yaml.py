import pytest
import yaml

import payload_ir
import transform_script
from payload_ir.support.errors import Source
from tests.support.fusing import matmul
from transform_script.language.files import LIBRARY, read_schedule, write_schedule


def read(text):
    return read_schedule(Source("s.yaml", text), "yaml")


def steps(*lines):
    return "version: 1\nsteps:\n" + "".join(f"  - {line}\n" for line in lines)


SAME = [
    ("cse", "cse()"),
    ("cse:", "cse()"),
    ("{match: linalg.generic, as: [bias, gelu]}", 'bias, gelu = match("linalg.generic")'),
    ("{match: [a.b, c.d], as: on}", 'on = match(["a.b", "c.d"])'),
    ("{match: no, as: no}", 'no = match("no")'),
    ("tile: {target: op, sizes: [n, 1e3, 010], parallel: true}", "tile(target=op, sizes=[n, 1000, 10], parallel=true)"),
    ('fuse_producer: {target: {match: a.b}, into: "loops[-1]"}', 'fuse_producer(target=match("a.b"), into=loops[-1])'),
    ("{for: op, in: ops, do: [{vectorize: op}]}", "for op in ops { vectorize(op) }"),
    ("{repeat: 2, do: [cse]}", "repeat 2 { cse() }"),
    (
        "{def: rows, args: [op, {n: 4}], do: [{tile: {target: op, sizes: [n]}, as: loops}, {return: loops}]}",
        "def rows(op, n=4) { loops = tile(target=op, sizes=[n]) return loops }",
    ),
    ("first_of: [[a], [b], []]", "first_of { a() } or { b() } or {}"),
    ("choose: [[a], [b, c]]", "choose { a() } or { b() c() }"),
    ("{any_order: [licm, cse], up_to: 5}", "any_order up_to 5 { licm() cse() }"),
    ("{let: 1, as: up_to}", "up_to = 1"),
    ("any_order: [licm, {optional: [cse]}]", "any_order { licm() optional { cse() } }"),
    ("require: rows * columns <= 384", "require rows * columns <= 384"),
    ("{let: a + b, as: c}", "c = a + b"),
    ("let: match(name)", "match(name)"),
    ("{let: '\"text\"', as: c}", 'c = "text"'),
    ("{param: n, default: 2, choices: 'range(1, 9)'}", "param n = 2 in range(1, 9)"),
]


@pytest.mark.parametrize(("line", "text"), SAME)
def test_both_spellings_give_one_tree_and_it_is_written_back(line, text):
    schedule = transform_script.parse(text)
    assert read(steps(line)) == schedule
    assert read(write_schedule(schedule, "yaml")) == schedule


COMMENTED = """\
version: 1
params:
  # Rows in a block
  rows: {default: 6, choices: [4, 6, 8]}
  wide: false
steps:
  - match: linalg.matmul
    as: product

  # One block at a time
  - tile: {target: product, sizes: [rows, 0], parallel: wide}
    as: blocks
  - fuse_producer: {target: 'match("linalg.fill")', into: "blocks[-1]"}
"""


def test_comments_survive_a_trip_through_text():
    assert write_schedule(transform_script.parse(str(read(COMMENTED))), "yaml") == COMMENTED


@pytest.mark.parametrize("path", sorted(LIBRARY.glob("*.tfs")), ids=lambda path: path.name)
def test_the_library_converts_to_valid_yaml_and_is_stable(path):
    written = write_schedule(transform_script.load(path), "yaml")
    assert yaml.safe_load(written)["version"] == 1
    assert write_schedule(read(written), "yaml") == written


@pytest.mark.parametrize("name", ["s.yaml", "s.yml", "S.YAML"])
def test_how_a_file_is_saved_does_not_matter(tmp_path, name):
    (tmp_path / name).write_bytes(("\ufeff# größer\n" + COMMENTED).replace("\n", " \r\n").rstrip().encode())
    schedule = transform_script.load(tmp_path / name)
    assert schedule == read(COMMENTED)
    assert "scf.for " in str(transform_script.apply(payload_ir.parse(matmul()), schedule, {"rows": 4}))


def test_aliases_repeat_steps():
    assert read(steps("optional: &tidy [cse, dce]", "optional: *tidy")) == read(steps(*["optional: [cse, dce]"] * 2))


BOMB = steps(
    "optional: &a0 [cse, cse]", *(f"optional: &a{n + 1} [{{optional: *a{n}}}, {{optional: *a{n}}}]" for n in range(30))
)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "is empty"),
        ("- cse\n", 1, "is a mapping"),
        ("version: 2\nstages: []\n", 1, "version 2 are unknown"),
        ("version: 1\nstep: []\n", 2, "`steps`"),
        ("version: 1\n", 1, "needs `steps:`"),
        ("steps:\n\t- cse\n", 2, "a tab"),
        (steps("cse") + "---\nsteps: []\n", 4, "second YAML document"),
        (steps("tile: {sizes: [1], sizes: [2]}"), 3, "`sizes` is given twice"),
        (steps("peel: {target: loops[-1]}"), 3, "quote a value"),
        (steps("{require: min(a, b)}"), 3, "quote a value"),
        (steps("cse", "tile:\n    target: op\n    sizes: [1]"), 5, "one step here, not 3"),
        (steps("unroll: {factor: 2 +}"), 3, "ends here"),
        (steps("unroll: {factor: }"), 3, "expected a value"),
        (steps("{cse: a, as: for}"), 3, "is not a name"),
        (steps("{repeat: 2}"), 3, "needs `do:`"),
        (steps("choose: []"), 3, "needs a branch"),
        (steps("4"), 3, "expected a step"),
        (steps("!!python/object/apply:os.getcwd []"), 3, "no YAML tags"),
        (steps("&self {optional: [*self]}"), 3, "inside its own anchor"),
        (steps("*missing"), 3, "undefined alias"),
        (steps("cse\x07"), 3, "this character"),
        (steps('"\\UFFFFFFFF"'), 1, "out of range"),
        pytest.param(steps("[" * 500 + "]" * 500), 3, "levels deep", id="deep"),
        pytest.param(BOMB, 19, "aliases written out", id="alias bomb"),
    ],
)
def test_each_trap_is_named_with_its_line(text, line, message):
    with pytest.raises(payload_ir.Error) as caught:
        read(text)
    assert message in str(caught.value) and caught.value.location.line == line


def test_a_refusal_points_at_the_yaml_line():
    with pytest.raises(payload_ir.Error, match=r"s\.yaml:4:5: error"):
        transform_script.apply(
            payload_ir.parse(matmul()), read(steps("cse", "tile: {target: {match: linalg.fill}, sizes: [1, 1, 1]}"))
        )
