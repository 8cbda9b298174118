"""Fuzz one reader with atheris. Any exception but `payload_ir.Error` is a finding, and so is a hang.

    python fuzz/run.py payload --seconds 600

The corpus grows in build/fuzz/TARGET, and an input that fails is saved beside it. `--replay FILE` runs one again.
"""

from __future__ import annotations

import argparse
import hashlib
import random
import sys
from collections.abc import Iterable
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["payload_ir", "transform_script"]):
    from mutation import Mutator
    from op_mutation import OpMutator
    from seeds import MAX_BYTES, ROOT, seeds
    from targets import TARGETS

    import payload_ir

SECONDS_PER_INPUT = 20
MEGABYTES = 1024
_LONGEST_WORD = 64  # libFuzzer's limit


def write_dictionary(path: Path, words: Iterable[str]) -> None:
    encoded = (word.encode(errors="ignore") for word in words)
    escaped = ("".join(f"\\x{byte:02X}" for byte in word) for word in encoded if 0 < len(word) <= _LONGEST_WORD)
    path.write_text("".join(f'"{word}"\n' for word in escaped))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "fuzz", help="for the corpus and the findings")
    parser.add_argument("--replay", type=Path, metavar="FILE")
    options = parser.parse_args()
    target = TARGETS[options.target]

    def test_one(data: bytes) -> None:
        try:
            target.read(data.decode(errors="ignore"))
        except payload_ir.Error as error:
            str(error)  # showing it must work too

    if options.replay:
        return test_one(options.replay.read_bytes())

    corpus, dictionary = options.folder / options.target, options.folder / f"{options.target}.dict"
    corpus.mkdir(parents=True, exist_ok=True)
    with atheris.instrument_imports(include=["transform_script"]):  # a reader is imported when it is first used
        texts = seeds(target.read, target.forms)
    for data in (text.encode(errors="ignore") for text in texts):
        (corpus / hashlib.sha1(data).hexdigest()).write_bytes(data)
    mutator = Mutator(texts, target.words)
    write_dictionary(dictionary, mutator.tokens)
    mutators = [mutator, OpMutator(texts)] if target.has_ops else [mutator]

    def mutate(data: bytes, most_bytes: int, seed: int) -> bytes:
        generator = random.Random(seed)
        if generator.random() < 0.25:
            return bytes(atheris.Mutate(data, most_bytes))
        text = generator.choice(mutators).mutate(data.decode(errors="ignore"), generator)
        return text.encode(errors="ignore")[:most_bytes]

    flags = {
        "max_total_time": options.seconds,
        "max_len": MAX_BYTES,
        "timeout": SECONDS_PER_INPUT,
        "rss_limit_mb": MEGABYTES,
        "dict": dictionary,
        "artifact_prefix": options.folder / f"{options.target}-",
        "verbosity": 0,
        "print_final_stats": 1,
    }
    arguments = [sys.argv[0], str(corpus), *(f"-{name}={value}" for name, value in flags.items())]
    atheris.Setup(arguments, test_one, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
