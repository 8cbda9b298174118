"""Whole files: what is kept, and where each refusal points."""

from pathlib import Path

import pytest

import payload_ir

WORKLOADS = sorted((Path(__file__).parents[3] / "workloads").glob("*.mlir"))

SUM = """func.func @main(%x: f32) -> f32 {
  %y = arith.addf %x, %x : f32
  return %y : f32
}"""


def printed(text):
    return str(payload_ir.parse(text))


@pytest.mark.parametrize("path", WORKLOADS, ids=lambda path: path.stem)
def test_printing_changes_nothing_the_second_time(path):
    module = payload_ir.load(path)
    again = payload_ir.parse(str(module))
    assert str(again) == str(module)
    assert [(op.name, op.attributes) for op in again.walk()] == [(op.name, op.attributes) for op in module.walk()]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SUM,
        SUM.replace("\n", " \t\r\n"),
        SUM.replace("\n", " // größer ≥ \0\n\0"),
        f"module {{{SUM}}}",
        SUM.replace("f32\n", 'f32 loc("a)b":1:2)\n').replace("%x: f32", "%x: f32 loc(#later)") + "\n#later = loc(unknown)",
        SUM.replace("arith.addf %x, %x : f32", '"arith.addf"(%x, %x) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32'),
    ],
    ids=["bom", "crlf", "comments", "module", "locations", "generic"],
)  # fmt: skip
def test_other_spellings_of_one_program(text):
    assert printed(text) == printed(SUM)


def test_an_unknown_op_is_kept_as_it_was():
    text = """module {
  %pair:2 = "my.graph"() <{depth = 2 : i32}> ({
  ^bb0(%x: !my.wire):
    %a = "my.node"(%b, %x) : (i1, !my.wire) -> i1
    %b = "my.node"(%a) : (i1) -> i1
  }, {
    "my.jump"()[^bb1] : () -> ()
  ^bb1:
    "my.end"() : () -> ()
  }, {
  }) {tag} : () -> (i1, f32)
  "my.use"(%pair#1) : (f32) -> ()
}
"""
    assert printed(text) == text


def test_a_resource_is_printed_with_its_module():
    text = """func.func @main() -> tensor<2xi16> {
      %w = arith.constant dense_resource<w> : tensor<2xi16>
      return %w : tensor<2xi16>
    }
    {-# dialect_resources: { builtin: { w: "0x080000000100FFFF", unused: "0x0400000000" } } #-}"""
    assert 'w: "0x080000000100FFFF"' in printed(text)
    assert payload_ir.compile(payload_ir.parse(printed(text)))().tolist() == [1, -1]
    with pytest.raises(payload_ir.Error, match="not a complete hexadecimal string"):
        payload_ir.parse(text.replace("FFFF", "FFF"))


@pytest.mark.parametrize(
    ("old", "new", "place", "message"),
    [
        ("arith.addf", "my.add", "2:8", "--mlir-print-op-generic"),
        ("%x, %x", "%x, %z", "2:23", "`%z` is not defined"),
        ("%x, %x", "%x, %y", "2:8", "may not have been computed"),
        ("%x, %x", "%x, %x#1", "2:23", "has no result 1"),
        ("%y =", "%x =", "2:3", "defined twice"),
        ("%y =", "%y:2 =", "2:10", "1 results, but 2 are named"),
        ("%x : f32", "%x : f64", "2:19", "used as `f64`, but it is `f32`"),
        ("addf", "addi", "2:8", "needs a signless integer"),
        ("-> f32", "-> f64", "3:3", "its function returns"),
        ("return %y : f32", "", "1:1", "does not end with a terminator"),
        ("return %y : f32", "cf.br ^next", "3:9", "`^next` is not defined"),
        ("%y = ", "return %x : f32\n%y = ", "2:3", "must be the last op"),
        ("\n}", "", "3:18", "the file ends here"),
        ("\n}", "\n}\n" + SUM, "5:1", "defines `@main` again"),
        (SUM, " \n", "1:1", "is empty"),
    ],
)
def test_a_refusal_names_its_place(old, new, place, message):
    with pytest.raises(payload_ir.Error) as raised:
        payload_ir.parse(SUM.replace(old, new), "sum.mlir")
    assert str(raised.value).startswith(f"sum.mlir:{place}: error: ")
    assert message in str(raised.value)


def test_each_truncation_is_refused():
    text = WORKLOADS[0].read_text().rstrip()
    for end in range(text.index("func.func") + 1, len(text), 29):
        with pytest.raises(payload_ir.Error):
            payload_ir.parse(text[:end])


def test_an_op_is_checked_even_after_one_that_looks_like_it():
    ops = ['"arith.addf"(%x, %x) : (f32, f32) -> f32', '"arith.addf"(%x) : (f32) -> (f32, f32)']
    with pytest.raises(payload_ir.Error, match="cannot have 1 operands"):
        payload_ir.parse(SUM.replace("%y =", "\n".join([*ops, "%y ="])))


@pytest.mark.parametrize(
    "text",
    [
        '"vector.print"() : () -> ()\n%a, %b:2 = "my.op"() : () -> (i1, i1, i1)',
        '"memref.alloc"() : () -> memref<f32>',
        'memref.global @w : memref<i8> = dense_resource<w>\n{-# dialect_resources: {builtin: {w: "0x0100000007"}} #-}',
    ],
    ids=["no operand before results", "no segment sizes", "no attributes before resources"],
)
def test_what_an_op_leaves_out(text):
    assert printed(printed(text)) == printed(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('"builtin.unrealized_conversion_cast"() : () -> ()', "at least one result"),
        ('"transform.alternatives"() : () -> ()', "at least one region"),
        ('"transform.alternatives"() ({}, {"transform.yield"() : () -> ()}) : () -> ()', "a block in each"),
        ('"transform.foreach"() ({}) : () -> ()', "a block in each"),
        *(
            (
                f'%h = "my.op"() : () -> !transform.any_op\n"transform.structured.{name}"(%h, %h) : '
                f"(!transform.any_op, !transform.any_op) -> ({result})",
                "wrong number of",
            )
            for name, result in [
                ("tile_using_for", "!transform.any_op"),
                ("pack", "!transform.any_op"),
                ("vectorize", ""),
            ]
        ),
        ("module attributes {fast} {}", "prefix on its attribute `fast`"),
        ('memref.global "secret" @g : memref<f32>', "unknown visibility"),
        ("ub.poison <1> : i32", "a kind of poison"),
        ('%t = "my.op"() : () -> tensor<2xf32>\nvector.print %t : tensor<2xf32>', "a number or a vector"),
        (
            '%t = "my.op"() : () -> tensor<2xf32>\nvector.broadcast %t : tensor<2xf32> to vector<2xf32>',
            "a number or a vector",
        ),
        (
            '"my.op"() ({ "my.jump"(%x)[^b] : (i1) -> () ^b: %x = "my.end"() : () -> i1 }) : () -> ()',
            "not have been computed",
        ),
    ],
)
def test_what_upstream_refuses(text, message):
    with pytest.raises(payload_ir.Error, match=message):
        payload_ir.parse(text)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_line_ending_ends_a_comment(newline):
    assert "@f" in str(payload_ir.parse(f"// about f{newline}func.func private @f(){newline}"))
