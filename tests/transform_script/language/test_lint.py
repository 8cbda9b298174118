import pytest

import transform_script
from tests.support.commands import ROOT
from transform_script.language.lint import MAX_PROBLEMS, lint
from transform_script.steps import all_steps

START = 'm = match("linalg.matmul"); print(m)\n'


def problems(text):
    return [str(problem) for problem in lint(transform_script.parse(START + text))]


@pytest.mark.parametrize("path", sorted((ROOT / "schedules").rglob("*.*")), ids=lambda path: path.name)
def test_shipped_schedules_are_clean(path):
    assert [str(problem) for problem in lint(transform_script.load(path))] == []


@pytest.mark.parametrize("name", [name for name, step in sorted(all_steps().items()) if step.example])
def test_each_example_lacks_only_its_names(name):
    example = all_steps()[name].example
    found = [problem for problem in lint(transform_script.parse(example)) if not problem.is_warning]
    assert f"{name}(" in example
    assert [str(problem) for problem in found if not problem.error.message.endswith("is not defined")] == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vectorise(m)", "did you mean `vectorize`"),
        ("tile(m, size=[4])", "did you mean `sizes`"),
        ("tile(m)", "`tile` needs `sizes`"),
        ("tile(m, [4], sizes=[4])", "is given `sizes` twice"),
        ("len(m, m)", "too many arguments"),
        ("unroll(m, 2)", "must be loops, but `m` holds `linalg.matmul`"),
        ("for op in m { unroll(op[0], 2) }", "`op[0]` holds `linalg.matmul`"),
        ('unroll(parent(m, "func.func"), 2)', "holds `func.func`"),
        ("tile(4, [4])", "must be ops, but `4` is an integer"),
        ("tile([m, 4], [4])", "has in it an integer"),
        ("tile(m, [4], order=m)", "`m` is a handle"),
        ("tile(m, len(m))", "`len(m)` is an integer"),
        ("tile(m, [len(m), -1])", "has in it -1"),
        ("tile(m, [4], parallel=1)", "must be true or false"),
        ('bufferize(layout="packed")', 'must be "infer" or'),
        ("param n = 4; tile(m, n)", "`n` is an integer"),
        ("param n = 4 in 8; tile(m, [n])", "choices needs a list"),
        ("cse(mm)", "`mm` is not defined"),
        ("cse(later); later = m", "`later` is not defined"),
        ("_x = cse()", "gives nothing"),
        ("_a, _b = [1, 2, 3]", "2 names for 3 items"),
        ("_a, _b = 1", "cannot be unpacked"),
        ("require 1", "needs true or false"),
        ("repeat m { cse() }", "`repeat` needs an integer"),
        ("for _i in 3 { cse() }", "needs a handle or a list"),
        ("cse(m + 1)", "cannot join a handle and an integer"),
        ("tile(m, [m * 2])", "`*` needs an integer"),
        ("return m", "outside any `def`"),
        ("def f(a) { cse(a) }\nf(m, b=1)", "`f` has no argument `b`"),
        ("def f(a) { unroll(a, 2) }\nf(m)", "in this call of `f`"),
        ("def f(a) { cse(b) }\nf(m); f(1)", "`b` is not defined"),
        ("def f() { local = m; cse(local) }\nf(); cse(local)", "`local` is not defined"),
        ("choose { cse() } or { cze() }", "there is no step `cze`"),
        ("x = m", "warning: `x` is never used"),
        ("param n = 1", "warning: `n` is never used"),
        ("a, b = m", "warning: `a`, `b` are never used"),
        ("def f() { x = m }\nf()", "warning: `x` is never used"),
        ("def f() { cse() }", "warning: `f` is never called"),
    ],
)
def test_one_problem(text, message):
    (found,) = problems(text)
    assert message in found


@pytest.mark.parametrize(
    "text",
    [
        'unroll(match(["scf.for", "linalg.fill"]), 2)',
        "a, b = m; cse(b)",
        'tile(m, [match("tensor.dim"), 2])',
        'tile(m, match("tensor.dim"))',
        "cse([] + m)",
        "_ignored = m",
        "choose { x = m } or { x = tile(m, [4]) }\nunroll(x, 2)",
        "x = m\noptional { x = tile(m, [4]) }\nunroll(x, 2)",
        "x = 0\nrepeat 2 { first_of { cse(x) } or {}\n x = m }",
        "def f() { g(); tile(m, [n]) }\ndef g() { f() }\nn = 4; f()",
        "def f(a, n=2, k=n) { unroll(a, k) }\nf(tile(m, [4]))",
        "param n = 0 in [0, 2]\nfirst_of { unroll(tile(m, [4]), n) } or {}",
        "tile([m, m], [vector_lanes(f32), len(m), len([1])] + [2])",
        "def cse(n) { return n }\ntile(m, [cse(1)])",
        'include "lib/gemm.tfs"',
    ],
)
def test_no_problem(text):
    assert problems(text) == []


def test_all_problems_come_in_one_run_in_order():
    found = problems("tile(n, size=[4], paralel=true)\ntyle()\nunroll(m, 0)")
    assert [problem.split(": ")[0] for problem in found] == [
        f"<schedule>:{at}" for at in ("2:6", "2:14", "2:27", "3:1", "4:8", "4:11")
    ]


def test_work_is_bounded():
    assert len(problems("tyle()\n" * 500)) == MAX_PROBLEMS
    assert problems("a = [1]\n" + "a = [a, a]\n" * 200 + "print(m); _n = len(a)") == []
    calls = "".join(f"def f{n}(a) {{ f{n + 1}([a, 1]); f{n + 1}([a, 2]) }}\n" for n in range(60))
    assert problems(calls + "def f60(a) { return a }\nf0(0)") == []
