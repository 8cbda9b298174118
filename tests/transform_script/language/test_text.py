import pytest

import payload_ir
import transform_script
from tests.support.commands import PAYLOAD
from tests.support.scheduling import check, count, refusal
from transform_script.cli import main
from transform_script.language import tree as t
from transform_script.language.files import MAX_INCLUDES


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("a=1;b=2", "a = 1\nb = 2"),
        ("tile(\n  m,\n  sizes=[1_024, 1e3,],\n)", "tile(m, sizes=[1024, 1000])"),
        ("a = (1 + 2) * 3 - (4 - 5) // (6)", "a = (1 + 2) * 3 - (4 - 5) / 6"),
        ("a = not (b or c) and (d < e) == True", "a = not (b or c) and (d < e) == true"),
        ("a = (b if c else d)[:2][1:]", "a = (b if c else d)[0:2][1:]"),
        ('a = \'it\' + "\\"é\\n"', 'a = "it" + "\\"é\\n"'),
        ("format = include_me; orb = 1", "format = include_me\norb = 1"),
        ("def f(a,b=2){return a,b}", "def f(a, b=2) {\n  return [a, b]\n}"),
        ("first_of{cse()}\nor{}", "first_of {\n  cse()\n} or {\n}"),
        ("# why\rcse()\r\ndce()", "# why\ncse()\ndce()"),
        ("# why\ncse()  # and how", "# why\n# and how\ncse()"),
    ],
)
def test_what_is_written_reads_back_the_same(text, canonical):
    schedule = transform_script.parse(text)
    assert str(schedule) == f"{canonical}\n"
    assert transform_script.parse(canonical) == schedule


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("cse(", "1:5", "the schedule ends here"),
        ("cse()\ntile(m]", "2:7", "`]` cannot stand here"),
        ("match(linalg.matmul)", "1:13", "a string stands between plain quotes"),
        ("match(“a”)", "1:7", "plain quotes"),
        ("a = 1 < 2 < 3", "1:11", "cannot stand here"),
        ("tile(sizes=[1], m)", "1:1", "without a name follows one with a name"),
        ("a = 1e999", "1:5", "too large"),
        ('a = "\\q"', "1:5", "unknown escape"),
        ('a = "\\ud800"', "1:5", "unknown escape"),
        ("true = 1", "1:1", "a word of the language"),
        ("cse()\nfor in in [1] {}", "2:1", "a word of the language"),
        ("def else() {}", "1:1", "a word of the language"),
        ("def f(a, a) {}", "1:1", "`a` is given twice"),
        ("a, a = [1, 2]", "1:1", "`a` is given twice"),
        ("optional {" * t.MAX_NESTING + "cse()" + "}" * t.MAX_NESTING, "1:1001", "nests more than"),
        ("a = " + "[" * 3000 + "]" * 3000, "1:104", "nests more than"),
        (" " * (t.MAX_SCHEDULE_BYTES + 1), "1:1", "larger than the limit"),
    ],
    ids=lambda value: value[:24],
)
def test_syntax_errors(text, place, message):
    with pytest.raises(payload_ir.Error, match=f"(?s)^<schedule>:{place}: error: .*{message}"):
        transform_script.parse(text)


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Saves files, and loads the first."""
    monkeypatch.chdir(tmp_path)

    def save_and_load(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        return transform_script.load(next(iter(files)))

    return save_and_load


NESTED = {
    "a.tfs": 'include "sub/b.yaml"\nouter(match("linalg.matmul"), 4)',
    "sub/b.yaml": "steps:\n- include: c.tfs\n- {def: outer, args: [op, n], do: [{inner: {op: op, n: n}}]}",
    "sub/c.tfs": "def inner(op, n) {\n  tile(op, [n])\n}",
}


def test_includes_are_found_from_their_own_folder_in_any_spelling(load):
    assert count(check(PAYLOAD, load(NESTED)), "scf.for") == 1


def test_an_error_shows_the_chain_of_calls(load):
    lines = refusal(PAYLOAD, load(NESTED | {"a.tfs": NESTED["a.tfs"].replace("4", "-4")})).splitlines()
    assert lines[0].startswith("sub/c.tfs:2:12: error:")
    assert lines[3:] == ["  sub/b.yaml:3:37: in this call of `inner`", "  a.tfs:2:1: in this call of `outer`"]


@pytest.mark.parametrize("fault", ["cse(", "cze()"], ids=["read", "run"])
def test_an_error_shows_the_chain_of_includes(load, fault):
    with pytest.raises(payload_ir.Error) as raised:
        transform_script.apply(payload_ir.parse(PAYLOAD), load(NESTED | {"sub/c.tfs": fault}))
    assert raised.value.location.file == "sub/c.tfs"
    assert [str(note.location) for note in raised.value.notes] == ["sub/b.yaml:2:3", "a.tfs:1:1"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.tfs": 'include "a.tfs"'}, "include each other: a.tfs -> a.tfs"),
        ({"a.tfs": 'include "s/b.tfs"', "s/b.tfs": 'include "../a.tfs"'}, "a.tfs -> b.tfs -> a.tfs"),
        ({"a.tfs": 'include "gemm"'}, "(?s)there is no file `gemm`.*lib/gemm.tfs"),
        ({"a.tfs": 'include "b.tfs"\n' * (MAX_INCLUDES + 1), "b.tfs": "cse()"}, f"limit of {MAX_INCLUDES} includes"),
        ({f"{n}.tfs": "optional {" * 90 + f'include "{n + 1}.tfs"' + "}" * 90 for n in range(20)}, "nests more than"),
    ],
)
def test_includes_that_are_refused(load, files, message):
    with pytest.raises(payload_ir.Error, match=message):
        load(files)


def test_a_schedule_converted_into_another_folder_includes_the_same_files(load):
    load(NESTED | {"a.tfs": f'include "lib/gemm.tfs"\n{NESTED["a.tfs"]}', "out/sub": ""})
    main(["convert", "a.tfs", "-o", "out/a.yaml"], standalone_mode=False)
    converted = transform_script.load("out/a.yaml")
    assert [statement.path for statement in converted.body[:2]] == ["lib/gemm.tfs", "../sub/b.yaml"]
