import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import payload_ir
from payload_ir.native.runtime import cache, compiling

ANSWER = """
func.func @main(%i: index) -> i8 {
  %table = arith.constant dense_resource<table> : tensor<2xi8>
  %a = tensor.extract %table[%i] : tensor<2xi8>
  %b = arith.constant 1 : i8
  %c = arith.subi %a, %b : i8
  return %c : i8
}
{-# dialect_resources: { builtin: { table: "0x010000002B00" } } #-}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSFORM_SCRIPT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    calls, real = [], compiling.compile_module
    monkeypatch.setattr(compiling, "compile_module", lambda *arguments: calls.append(1) or real(*arguments))
    return calls


def answer(text=ANSWER, threads=1):
    return cache.cached_compile(payload_ir.parse(text), threads)(0)


def test_a_second_start_compiles_nothing(compiles):
    assert [answer(), answer()] == [42, 42]
    assert len(compiles) == 1


def test_all_that_bears_on_the_code_is_in_the_key(compiles, monkeypatch):
    edits = {("2B00", "0800"): 7, ("%a, %b", "%b, %a"): -42, ("subi", "addi"): 44, ("constant 1", "constant 2"): 41}
    assert answer() == answer(threads=2) == 42
    assert [answer(ANSWER.replace(*edit)) for edit in edits] == list(edits.values())
    monkeypatch.setattr(cache, "package_key", lambda name: "a new release")
    assert answer() == 42
    assert len(compiles) == 7


def test_a_schedule_changes_the_key_though_the_source_is_the_same():
    modules = [payload_ir.parse(ANSWER) for _ in range(2)]
    subtraction = next(op for op in modules[1].walk() if op.name == "arith.subi")
    subtraction.assign_operands(subtraction.operands[::-1])
    assert [cache.cached_compile(module, 1)(0) for module in modules] == [42, -42]


def test_a_damaged_entry_is_replaced(folder, compiles):
    answer()
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1] + b"\1")
    assert [answer(), answer(), len(compiles)] == [42, 42, 2]


def test_the_entries_used_longest_ago_go_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setenv("TRANSFORM_SCRIPT_CACHE_MIB", "1")
    folder.mkdir()
    names = ["mine.kernel", "a" * 32 + ".kernel", "b" * 32 + ".kernel"]
    for age, name in enumerate(names):
        (folder / name).write_bytes(bytes(700_000))
        os.utime(folder / name, (age, age))
    answer()
    assert [(folder / name).exists() for name in names] == [True, False, True]
    assert len(list(folder.iterdir())) == 3


def test_several_may_fill_it_at_once(folder):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: answer(), range(4))) == [42] * 4
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize("why", ["off", "anybody may write it", "it is a file"])
def test_some_folders_are_not_used(folder, compiles, monkeypatch, why):
    folder.touch() if why == "it is a file" else folder.mkdir()
    folder.chmod(0o777 if why == "anybody may write it" else 0o700)
    monkeypatch.setenv("TRANSFORM_SCRIPT_CACHE_MIB", "0" if why == "off" else "")
    assert [answer(), answer(), len(compiles)] == [42, 42, 2]


def test_a_senseless_size_is_refused(monkeypatch):
    monkeypatch.setenv("TRANSFORM_SCRIPT_CACHE_MIB", "4G")
    with pytest.raises(payload_ir.Error, match="'4G' is not a size in MiB"):
        answer()


def test_small_entries_do_not_pile_up(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 1)
    assert answer() == answer(threads=2)
    assert len(list(folder.iterdir())) == 1
