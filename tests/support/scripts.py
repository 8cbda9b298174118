"""Upstream scripts written in short: `!op` is any op's handle, and `!n` a param."""

import payload_ir
import transform_script
from tests.support.commands import PAYLOAD

UNARY = ": (!op) -> !op"


def script(body, library=""):
    return f"""!op = !transform.any_op
!n = !transform.param<i64>
module attributes {{transform.with_named_sequence}} {{
transform.named_sequence @__transform_main(%root: !op) {{
{body}
transform.yield
}}
{library}
}}
"""


def find(name, op):
    return f'%{name} = transform.structured.match ops{{["{op}"]}} in %root {UNARY}\n'


def embedded(body, library="", payload=PAYLOAD):
    return payload_ir.parse(script(body, library) + payload)


def applied(body, library="", payload=PAYLOAD):
    return transform_script.apply(embedded(body, library, payload), None)
