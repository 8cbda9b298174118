import pytest

from tests.support.cleaning import body_text, checked, is_left_alone, lines, main, ops, outline
from tests.support.scheduling import count, scheduled

CSE = "cse()"


def test_equal_ops_merge_up_to_commutativity_and_dead_ops_go():
    payload = main("""
    %ab = arith.muli %a, %b : index
    %ba = arith.muli %b, %a : index
    %dead = arith.addi %ab, %ba : index
    %left = arith.subi %ab, %a : index
    %again = arith.subi %ba, %a : index
    %right = arith.subi %a, %ba : index
    return %left, %again, %right : index, index, index""")
    assert body_text(checked(payload, CSE)) == lines("""
    %ab = arith.muli %a, %b : index
    %left = arith.subi %ab, %a : index
    %right = arith.subi %a, %ab : index
    return %left, %left, %right : index, index, index""")


@pytest.mark.parametrize(
    ("first", "second", "types"),
    [
        ("arith.constant 0.0 : f32", "arith.constant -0.0 : f32", "f32, f32"),
        ("arith.constant dense<0.0> : V2", "arith.constant dense<-0.0> : V2", "V2, V2"),
        ("arith.constant 0x7FC00000 : f32", "arith.constant 0x7FC00001 : f32", "f32, f32"),
        ("arith.cmpi slt, %a, %b : index", "arith.cmpi sle, %a, %b : index", "i1, i1"),
        ("arith.addi %a, %b overflow<nsw> : index", "arith.addi %a, %b : index", "index, index"),
        ("arith.index_cast %a : index to i8", "arith.index_cast %a : index to i32", "i8, i32"),
        ("memref.alloc() : M8", "memref.alloc() : M8", "M8, M8"),
    ],
)
def test_what_differs_stays(first, second, types):
    assert is_left_alone(main(f"%u = {first}\n%v = {second}\nreturn %u, %v : {types}"), CSE)


PRODUCT = "arith.muli %a, %b : index"


@pytest.mark.parametrize(
    ("before", "products"), [("%early = " + PRODUCT, 1), ("%early = arith.addi %a, %b : index", 3)]
)
@pytest.mark.parametrize(
    "diamond",
    [
        f"%r = scf.if %p -> index {{ %u = {PRODUCT} scf.yield %u : index }} else {{ %v = {PRODUCT} scf.yield %v : index }}",
        f"""cf.cond_br %p, ^left, ^right
        ^left: %u = {PRODUCT} cf.br ^join(%u : index)
        ^right: %v = {PRODUCT} cf.br ^join(%v : index)
        ^join(%r: index):""",
    ],
    ids=["regions", "blocks"],
)
def test_only_an_op_that_dominates_is_reused(diamond, before, products):
    payload = main(f"{before}\n{diamond}\n%late = {PRODUCT}\nreturn %early, %r, %late : index, index, index")
    assert count(checked(payload, CSE), "arith.muli") == products


def test_nothing_is_shared_between_functions():
    other = "func.func @other() -> index { %one = arith.constant 1 : index return %one : index }"
    assert is_left_alone(main("return %c1 : index", others=other), CSE)


def two_choices(then, otherwise):
    choice = "scf.if %p -> index {{ %{0} = {1} scf.yield %{0} : index }} else {{ scf.yield {2} : index }}"
    return main(
        f"%r = {choice.format('u', PRODUCT, '%a')}\n%s = {choice.format('v', then, otherwise)}\nreturn %r, %s : index, index"
    )


@pytest.mark.parametrize(
    ("then", "otherwise", "left"),
    [
        (PRODUCT, "%a", 1),
        ("arith.muli %b, %a : index", "%a", 1),
        (PRODUCT, "%b", 2),
        ("arith.addi %a, %b : index", "%a", 2),
    ],
)
def test_ops_are_compared_in_all_their_regions(then, otherwise, left):
    assert count(checked(two_choices(then, otherwise), CSE), "scf.if") == left


def test_loops_are_equal_up_to_the_names_inside():
    loop = "scf.for {0} = %c0 to %n step %c1 iter_args({1} = %a) -> index {{ %t = arith.subi {2} : index scf.yield %t : index }}"
    loops = [("%i", "%u", "%i, %u"), ("%j", "%v", "%v, %j"), ("%k", "%w", "%k, %w"), ("%l", "%z", "%z, %l")]
    body = "\n".join(f"%r{number} = {loop.format(*names)}" for number, names in enumerate(loops))
    module = checked(main(body + "\nreturn %r0, %r1, %r2, %r3 : index, index, index, index"), CSE)
    assert body_text(module)[-1].startswith("return %r0, %r1, %r0, %r1")


def test_the_index_of_a_nested_generic_is_its_own():
    generic = 'linalg.generic {indexing_maps = [affine_map<(d) -> (d)>], iterator_types = ["parallel"]} outs(%blank : tensor<4xindex>)'
    payload = main(f"""
    %blank = tensor.empty() : tensor<4xindex>
    %r = {generic} {{
    ^bb0(%old: index):
      %i = linalg.index 0 : index
      %inner = {generic} {{
      ^bb0(%older: index):
        %j = linalg.index 0 : index
        linalg.yield %j : index
      }} -> tensor<4xindex>
      %third = tensor.extract %inner[%c2] : tensor<4xindex>
      %sum = arith.addi %i, %third : index
      linalg.yield %sum : index
    }} -> tensor<4xindex>
    return %r : tensor<4xindex>""")
    assert count(scheduled(payload, CSE), "linalg.index") == 2


GLOBAL = 'memref.global "private" @table : M8 = dense<1.0>\nfunc.func private @spoil(%to: M8, %v: f32) { %at = arith.constant 0 : index memref.store %v, %to[%at] : M8 return }'
BUFFERS = """
%own = memref.alloca() : M8
%spare = memref.alloca() : M8
memref.copy %m, %own : M8 to M8
%global = memref.get_global @table : M8
%either = arith.select %p, %own, %spare : M8
%view = memref.subview %own[0] [4] [1] : M8 to memref<4xf32, strided<[1]>>
"""


def store(buffer):
    return f"memref.store %x, {buffer}[%c0] : M8"


@pytest.mark.parametrize(
    ("read", "between", "merges"),
    [
        ("%m", "", True),
        ("%m", store("%own"), True),
        ("%own", store("%m"), True),
        ("%own", store("%spare"), True),
        ("%own", store("%global"), True),
        ("%m", store("%either"), True),
        ("%m", "memref.store %x, %m[%n] : M8", False),
        ("%m", "memref.store %x, %m[%c1] : M8", True),
        ("%m", store("%o"), False),
        ("%global", store("%m"), False),
        ("%own", store("%either"), False),
        ("%own", "memref.store %x, %view[%c0] : memref<4xf32, strided<[1]>>", False),
        ("%own", "linalg.fill ins(%x : f32) outs(%own : M8)", False),
        ("%own", f"scf.if %p {{ {store('%own')} }}", False),
        ("%own", "func.call @spoil(%own, %x) : (M8, f32) -> ()", False),
        ("%own", f"cf.cond_br %p, ^write, ^join\n^write: {store('%own')} cf.br ^join\n^join:", False),
        ("%own", f"cf.cond_br %p, ^write, ^join\n^write: {store('%m')} cf.br ^join\n^join:", True),
    ],
)
def test_reads_merge_unless_a_write_between_may_alias(read, between, merges):
    body = f"{BUFFERS}%u = memref.load {read}[%c0] : M8\n{between}\n%v = memref.load {read}[%c0] : M8\nreturn %u, %v : f32, f32"
    assert count(checked(main(body, others=GLOBAL), CSE), "memref.load") == (1 if merges else 2)


@pytest.mark.parametrize(
    "loop",
    [
        "%r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %u) -> f32 { BODY scf.yield %sum : f32 }",
        """cf.br ^head(%c0 : index)
        ^head(%i: index): BODY
        %j = arith.addi %i, %c1 : index
        %more = arith.cmpi slt, %j, %n : index
        cf.cond_br %more, ^head(%j : index), ^end(%sum : f32)
        ^end(%r: f32):""",
    ],
    ids=["region", "blocks"],
)
def test_a_write_later_in_a_loop_lies_before_the_next_trip(loop):
    body = "%v = memref.load %m[%c0] : M8\n%sum = arith.addf %v, %u : f32\nmemref.store %sum, %m[%c0] : M8\n"
    payload = main(f"%u = memref.load %m[%c0] : M8\n{loop.replace('BODY', body)}\nreturn %r : f32")
    assert count(checked(payload, CSE), "memref.load") == 2


def test_a_write_in_one_arm_does_not_reach_the_other():
    payload = main(f"""
    %u = memref.load %m[%c0] : M8
    %r = scf.if %p -> f32 {{ {store("%m")} scf.yield %u : f32 }} else {{ %v = memref.load %m[%c0] : M8 scf.yield %v : f32 }}
    return %r : f32""")
    assert outline(checked(payload, CSE)) == "load if{store}{}"


def test_a_handle_holds_the_survivor():
    exp = "linalg.exp ins(%t : T8) outs(%t : T8) -> T8"
    payload = main(f"%u = {exp}\n%v = {exp}\nreturn %u, %v : T8, T8", "%t: T8")
    module = checked(payload, 'first, second = match("linalg.exp")\ncse()\ntile(second, sizes=[4])')
    assert [op.parent.name for op in ops(module, "linalg.exp")] == ["scf.for"]


IN_BOUNDS = "{in_bounds = [true]}"
SPLAT = "%w = vector.broadcast %x : f32 to V4\n"


@pytest.mark.parametrize(
    ("between", "is_forwarded"),
    [
        ("", True),
        ("%k = arith.addi %a, %c1 : index\n memref.store %y, %m[%k] : M8", True),
        ('cf.assert %true, "holds"', True),
        ("memref.store %y, %m[%b] : M8", False),
        ("memref.store %y, %o[%c0] : M8", False),
        (SPLAT + f"vector.transfer_write %w, %m[%c1] {IN_BOUNDS} : V4, M8", False),
        ("scf.for %i = %c0 to %n step %c1 { memref.store %y, %m[%i] : M8 }", False),
    ],
)
def test_a_load_gives_way_to_what_was_stored(between, is_forwarded):
    body = f"memref.store %x, %m[%a] : M8\n{between}\n%v = affine.load %m[symbol(%a)] : M8\nreturn %v : f32"
    assert count(checked(main(body), CSE), "affine.load") == (not is_forwarded)


@pytest.mark.parametrize(("start", "flags", "is_forwarded"), [(2, IN_BOUNDS, True), (6, "", False)])
def test_a_vector_is_forwarded_unless_lanes_may_be_left_out(start, flags, is_forwarded):
    body = f"""{SPLAT} vector.transfer_write %w, %m[%c{start}] {flags} : V4, M8
    %v = vector.transfer_read %m[%c{start}], %y {flags} : M8, V4
    return %v : V4"""
    assert count(checked(main(body), CSE), "vector.transfer_read") == (not is_forwarded)


def test_a_store_before_a_loop_is_not_what_a_later_trip_loads():
    body = """memref.store %x, %m[%c0] : M8
    scf.for %i = %c0 to %n step %c1 {
      %u = memref.load %m[%c0] : M8
      %s = arith.addf %u, %y : f32
      memref.store %s, %m[%c0] : M8
      %v = memref.load %m[%c0] : M8
      memref.store %v, %o[%i] : M8
    }"""
    assert count(checked(main(body), CSE), "memref.load") == 1


def test_nothing_is_forwarded_past_another_name_for_the_element():
    type = "memref<4xf32, strided<[0]>>"
    body = f"""%r = memref.reinterpret_cast %m to offset: [0], sizes: [4], strides: [0] : M8 to {type}
    memref.store %x, %r[%c0] : {type}
    memref.store %y, %r[%c1] : {type}
    %v = memref.load %r[%c0] : {type}
    return %v : f32"""
    assert count(checked(main(body), CSE), "memref.load") == 1
