"""Files as users really save them, and command lines as they really type them."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import COMMAND, FILES, PAYLOAD, write

SAVINGS = {
    "bom": lambda text, _: "\ufeff" + text,
    "crlf": lambda text, _: text.replace("\n", "\r\n"),
    "trailing spaces": lambda text, _: text.replace("\n", "  \n"),
    "blank lines": lambda text, _: "\n" + text.replace("\n", "\n\n"),
    "no-break spaces": lambda text, _: text.replace(" ", "\u00a0"),
    "wide and thin spaces": lambda text, _: text.replace(": ", ":\u3000").replace(", ", ",\u202f"),
    "no final newline": lambda text, _: text.rstrip(),
    "non-ASCII comments": lambda text, mark: f"{mark} größe 行列 🙂\n" + text.replace("\n", f" {mark} é\n"),
}
READERS = {
    "payload": [
        "apply {}",
        "run {}",
        "bench {}",
        "explain {}",
        "suggest {}",
        "build {} -o k.o",
        "tune {} -s s.tfs -o best.tfs",
    ],
    "schedule": ["apply p.mlir -s {}", "explain p.mlir -s {}", "lint {}", "convert {}"],
}
KINDS = {".mlir": "payload", ".tfs": "schedule", ".yaml": "schedule"}
WRITERS = ["apply p.mlir -o", "run p.mlir --engine reference -o", "explain p.mlir --html", "suggest p.mlir -o", "convert s.tfs -o", "steps -o", "build p.mlir -o"]  # fmt: skip


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("schedule", ["s.tfs", "s.yaml"])
def test_any_way_of_saving_gives_the_same(cli, saving, schedule):
    wanted = cli("apply p.mlir -s s.tfs").stdout
    write("p.mlir", SAVINGS[saving](PAYLOAD, "//"))
    write(schedule, SAVINGS[saving](FILES[schedule], "#"))
    assert cli(f"apply p.mlir -s {schedule}").stdout == wanted
    assert cli(f"lint {schedule}").output == ""
    for converted in ("again.tfs", "again.yaml"):
        cli(f"convert {schedule} -o {converted}")
        assert cli(f"apply p.mlir -s {converted}").stdout == wanted


@pytest.mark.parametrize("name", ["S.YAML", "s.yml", "s.Yml", "größe 1.yaml"])
def test_endings_and_names(cli, name):
    cli(f"convert s.tfs -o '{name}'")
    assert Path(name).read_text().startswith("version: 1")
    assert cli(f"apply p.mlir -s '{name}'").stdout == cli("apply p.mlir -s s.tfs").stdout


def test_a_name_that_is_not_utf_8(cli):
    name = write(os.fsdecode(b"caf\xe9.mlir"), PAYLOAD)
    cli(f"explain {name} --html page.html")
    assert "matmul" in Path("page.html").read_bytes().decode(errors="replace")


def test_errors_in_crlf_files_have_the_right_place(refusal):
    write("crlf.tfs", "\ufeff# é\r\ncse()\r\n  tyle()\r\n")
    assert refusal("apply p.mlir -s crlf.tfs").startswith(
        "crlf.tfs:3:3: error: there is no step `tyle`\n  3 |   tyle()\n"
    )


@pytest.mark.parametrize("ending", KINDS)
@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is empty"),
        (b" \r\n\n", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not UTF-8 text"),
        (b"\0\0", "binary"),
        (b"# caf\xe9", "not UTF-8 text"),
        (b"ML\xefR\x0dMLIR22", "MLIR bytecode"),
        ("cse()".encode("utf-16"), "save it as UTF-8"),
        ("truncated", "error"),
        ("folder", "Is a directory"),
        ("missing", "No such file"),
    ],
)
def test_unreadable_files(refusal, ending, contents, message):
    name = f"bad{ending}"
    if contents == "folder":
        Path(name).mkdir()
    elif contents == "truncated":
        text = FILES["p.mlir" if ending == ".mlir" else f"s{ending}"]
        write(name, text[: text.index("8]" if ending != ".mlir" else "outs")])
    elif contents != "missing":
        write(name, contents)
    for line in READERS[KINDS[ending]]:
        said = refusal(line.format(name))
        assert said.startswith(f"{name}:") and message in said


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("apply s.tfs -s p.mlir", "this is a schedule, where a payload is expected"),
        ("run s.yaml", "this is a schedule, where a payload is expected"),
        ("suggest s.tfs", "this is a schedule, where a payload is expected"),
        ("lint p.mlir", "transform.named_sequence"),
        ("convert p.mlir", "transform.named_sequence"),
    ],
)
def test_swapped_arguments(refusal, line, message):
    assert message in refusal(line)


@pytest.mark.parametrize(
    "line",
    [
        "aply p.mlir", "apply", "apply p.mlir s.tfs", "apply - -s -", "apply p.mlir --set rows", "apply p.mlir --stop-after 0",
        "run p.mlir --threads 0", "run p.mlir --shape 3y4", "run p.mlir --seed -1", "run p.mlir --engine gpu", "bench p.mlir --seconds nan",
        "build p.mlir", "build p.mlir -o k.h", "build p.mlir -o -", "convert s.tfs -o s.mlir", "lint", "steps tile --format schema",
    ],
)  # fmt: skip
def test_usage(cli, line):
    result = cli(line, 2)
    assert result.stdout == "" and "Error: " in result.stderr


@pytest.mark.parametrize(
    "line",
    [
        "run p.mlir -o p.mlir",
        "explain p.mlir -s s.tfs --html s.tfs",
        "apply p.mlir -s s.tfs -o ./s.tfs",
        "build p.mlir -o p.mlir",
        "convert s.tfs -o s.tfs --to yaml",
    ],
)
def test_an_input_is_not_replaced_by_another_kind_of_file(cli, line):
    assert "would replace" in cli(line, 2).stderr
    assert all(Path(name).read_text() == text for name, text in FILES.items())


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("line", ["run p.mlir -o", "apply p.mlir --check -o", "tune p.mlir -s s.tfs -o b.tfs --study"])
def test_no_name_of_the_arguments_can_be_an_output(cli, line, link):
    write("d.npz", "data")
    if link:
        link("d.npz", "other")
    assert "would replace the input d.npz" in cli(f"{line} {'other' if link else 'd.npz'} --input d.npz", 2).stderr
    assert Path("d.npz").read_text() == "data"


def test_redirected_input_is_an_input():
    with open("p.mlir") as payload:
        done = subprocess.run([*COMMAND, "suggest", "-", "-o", "p.mlir"], stdin=payload, capture_output=True, text=True)
    assert done.returncode == 2 and "would replace the input <stdin>" in done.stderr


def test_an_included_file_without_steps_is_an_input(cli):
    write("outer.tfs", f'include "{write("notes.tfs", "# to do")}"')
    cli("apply p.mlir -s outer.tfs -o notes.tfs", 2)


def test_build_replaces_only_its_own_header(cli, refusal):
    cli("build p.mlir -o k.o")
    cli("build p.mlir -o k.o")
    write("mine.h", "int mine(void);")
    assert refusal("build p.mlir -o mine.o").startswith("mine.h:1:1: error: this file would be replaced")
    assert Path("mine.h").read_text() == "int mine(void);" and not Path("mine.o").exists()
    os.symlink("k.h", "same.o"), os.link("k.h", "same.h")
    assert "must be different files" in cli("build p.mlir -o same.o", 2).stderr


@pytest.mark.parametrize(
    ("name", "word"), [("p.mlir", "linalg.matmul"), ("s.tfs", "sizes"), ("s.yaml", "sizes"), ("s.tfs", 'matmul"')]
)
def test_an_invisible_character_is_named(refusal, name, word):
    write(name, FILES[name].replace(word, f"{word[:3]}\u200b{word[3:]}"))
    assert "U+200B ZERO WIDTH SPACE" in refusal(f"apply p.mlir -s {'s.tfs' if name == 'p.mlir' else name}")


def test_a_no_break_space_stays_in_a_string(cli):
    write("r.yaml", 'steps:\n- remark:\u00a0{message:\u00a0"a\u00a0b"}')
    assert "remark: a\u00a0b" in cli("apply p.mlir -s r.yaml").stderr


def test_an_input_can_be_replaced_by_its_own_kind(cli):
    wanted = cli("apply p.mlir -s s.tfs").stdout
    cli("convert s.tfs -o s.tfs")
    cli("apply p.mlir -s s.tfs -o p.mlir")
    assert Path("p.mlir").read_text() == wanted


def test_an_unknown_processor(refusal):
    for command in ("run p.mlir", "suggest p.mlir", "apply p.mlir", "explain p.mlir"):
        assert "haswel" in refusal(f"{command} --cpu haswel")


@pytest.mark.parametrize("line", WRITERS)
def test_unwritable_outputs(refusal, folder, line):
    Path("folder").mkdir()
    before = set(folder.rglob("*"))
    for path, message in {
        "no/out": "No such file",
        "folder": "Is a directory",
        "p.mlir/out": "Not a directory",
        "o" * 300: "too long",
    }.items():
        said = refusal(f"{line} {path}")
        assert "cannot write this file" in said and message in said
    assert set(folder.rglob("*")) == before


def test_a_refusal_keeps_the_old_output(refusal):
    write("out.mlir", "old")
    refusal(f"apply p.mlir -s {write('bad.tfs', 'tyle()')} -o out.mlir")
    assert Path("out.mlir").read_text() == "old"


def test_a_write_that_fails_half_way_keeps_the_old_output(folder):
    write("out.mlir", "old")
    before = set(folder.iterdir())
    done = subprocess.run(
        [*COMMAND, "apply", "p.mlir", "-o", "out.mlir"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (1, "out.mlir:1:1: error: cannot write this file: File too large\n")
    assert Path("out.mlir").read_text() == "old" and set(folder.iterdir()) == before


def test_an_output_keeps_its_link_and_its_mode(cli):
    Path(write("real.mlir", "old")).chmod(0o640)
    Path("link.mlir").symlink_to("real.mlir")
    cli("apply p.mlir -o link.mlir")
    assert Path("link.mlir").is_symlink() and "linalg.matmul" in Path("real.mlir").read_text()
    assert Path("real.mlir").stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_standard_output():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, "apply", "p.mlir"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        "<stdout>:1:1: error: cannot write this file: No space left on device\n",
    )


@pytest.mark.parametrize("line", ["apply p.mlir", "steps", "explain p.mlir"])
def test_a_closed_pipe_ends_quietly(line):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *line.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize(
    ("descriptor", "line", "status"),
    [(0, "apply -", 1), (0, "run p.mlir --input -", 1), (1, "apply p.mlir -o out.mlir", 0), (2, "apply p.mlir", 0)],
)
def test_a_closed_standard_stream_gives_no_traceback(descriptor, line, status):
    done = subprocess.run([*COMMAND, *line.split()], preexec_fn=lambda: os.close(descriptor), capture_output=True)
    assert done.returncode == status
    assert b"Traceback" not in done.stderr


ENDLESS = """func.func @main(%x: memref<1xf32>) {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %n = arith.constant 1000000000000000 : index
  scf.for %i = %0 to %n step %1 {
    %v = memref.load %x[%0] : memref<1xf32>
    %w = math.sin %v : f32
    memref.store %w, %x[%0] : memref<1xf32>
  }
  return
}"""
# Says when the payload is about to run, so that the interrupt finds it running.
ANNOUNCING = """
import os, sys, threading
from payload_ir.call_convention import Signature
from payload_ir.native.runtime.kernel import Kernel
from payload_ir.evaluate.evaluator import Evaluator
from transform_script.cli import main

def announce(owner, name):
    method = getattr(owner, name)
    def announced(*arguments):
        setattr(owner, name, method)
        threading.Timer(0.2, os.write, (1, b"running")).start()
        return method(*arguments)
    setattr(owner, name, announced)

announce(Kernel, "_execute")
announce(Evaluator, "run_block")
main()
"""


@pytest.mark.parametrize("line", ["run --engine reference -o out.npz", "run -o out.npz", "bench"])
def test_ctrl_c_ends_quietly(folder, line):
    write("out.npz", "old")
    arguments = [sys.executable, "-c", ANNOUNCING, *line.split(), write("endless.mlir", ENDLESS)]
    with subprocess.Popen(
        arguments,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.read(7) == b"running"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=10) == (b"", b"")
        finally:
            process.kill()
    assert process.returncode in (130, -signal.SIGINT)  # a shell shows both as 130
    assert Path("out.npz").read_text() == "old"


def test_help_loads_no_heavy_library():
    code = "import sys\nfrom transform_script.cli import main\ntry: main(['--help'])\nfinally: print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "explain" in loaded
    assert not {"numpy", "llvmlite", "sklearn", "dask", "rich", "jinja2", "payload_ir"}.intersection(loaded)


WRITERS = [
    "apply p.mlir -s outer.tfs -o",
    "run p.mlir -s outer.tfs -o",
    "build p.mlir -s outer.tfs -o",
    "explain p.mlir -s outer.tfs --html",
    "tune p.mlir -s outer.tfs -o",
    "convert outer.tfs -o",
]


@pytest.mark.parametrize("command", WRITERS)
def test_no_output_replaces_an_included_schedule(cli, folder, command):
    write("outer.tfs", 'include "middle.tfs"')
    write("middle.tfs", 'include "s.tfs"')
    before = (folder / "s.tfs").read_text()
    cli(f"{command} s.tfs", 2)
    assert (folder / "s.tfs").read_text() == before


@pytest.mark.parametrize("command", WRITERS)
def test_an_output_that_ends_in_a_slash_does_not_become_a_file(refusal, folder, command):
    write("outer.tfs", "cse()")
    assert "cannot write this file" in refusal(f"{command} new/")
    assert not list(folder.glob("new*"))


def test_the_header_does_not_replace_an_input(cli, folder):
    write("k.h", "cse()")
    cli("build p.mlir -s k.h -o k.o", 2)
    assert (folder / "k.h").read_text() == "cse()"


def test_a_study_cannot_go_to_standard_output(cli):
    assert "a study is a file" in cli("tune p.mlir -s s.tfs -o best.tfs --study -", 2).stderr


def test_a_wrong_list_is_shown_with_its_items(refusal):
    assert "but `[rows, 8]` is [-1, 8]" in refusal("apply p.mlir -s s.tfs --set rows=-1")


def test_applying_steps_loads_neither_numpy_nor_llvm():
    code = "import sys, payload_ir, transform_script as t\n"
    code += "t.apply(payload_ir.parse('func.func @main() { return }'), t.parse('canonicalize()'))\nprint(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "payload_ir.rewrites" in loaded and not {"numpy", "llvmlite", "islpy"}.intersection(loaded)
