"""The tables of docs/coming-from-mlir.md. `python -m tests.support.upstream_tables` writes them into the page."""

import json
import re
from itertools import groupby

from payload_ir.core.definition import DEFINITIONS
from payload_ir.syntax.unsupported import INSTEAD
from tests.support.commands import ROOT
from transform_script.language.upstream import passes, patterns
from transform_script.language.upstream.translator import TABLE

PAGE = ROOT / "docs" / "coming-from-mlir.md"


def table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def tables():
    ops = [
        [
            f"`{name.removeprefix('transform.')}`",
            entry.becomes,
            "yes" if entry.consumes else "",
            " ".join((entry.translation.__doc__ or "").split()),
        ]
        for name, entry in sorted(TABLE.items(), key=lambda item: (item[0].count("."), item[0]))
    ]
    names = sorted(name.split(".", 1) for name in DEFINITIONS if not name.startswith("transform."))
    dialects = [
        [dialect, ", ".join(f"`{op}`" for _, op in members)]
        for dialect, members in groupby(names, lambda name: name[0])
    ]
    return {
        "transform ops": table(["Op", "Becomes", "Consumes", "Differences"], ops),
        "patterns": table(
            ["Set", "Step"],
            [[f"`{name}`", "`canonicalize`"] for name in patterns.CANONICALIZING]
            + [
                [f"`{name}`", f"`apply_patterns({json.dumps(sets.split())})`"]
                for name, sets in patterns.APPLIED.items()
            ],
        ),
        "lowering": ", ".join(f"`{name}`" for name in [*patterns.LOWERING, *passes.LOWERING]) + ".\n",
        "unsupported": table(
            ["Ops", "Instead"], [[f"`{glob}`", text] for glob, text in INSTEAD.items() if glob != "transform.*"]
        ),
        "passes": table(
            ["Pass", "Step"], [[f"`{name}`", f"`{chosen.step}`"] for name, chosen in passes.PASSES.items()]
        ),
        "payload ops": table(["Dialect", "Ops"], dialects),
    }


def current_page():
    made = tables()
    return re.sub(
        r"(?s)(<!-- generated: (.*?) -->\n).*?(?=<!-- end -->)",
        lambda found: f"{found[1]}\n{made[found[2]]}\n",
        PAGE.read_text(),
    )


if __name__ == "__main__":
    PAGE.write_text(current_page())
