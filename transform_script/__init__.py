"""Schedules: short scripts that rewrite a payload."""
