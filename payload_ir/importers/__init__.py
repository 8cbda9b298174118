"""Payloads from models in other frameworks."""

import payload_ir.dialects  # noqa: F401 (declares the ops that are built here)
