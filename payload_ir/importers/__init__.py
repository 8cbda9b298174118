"""Payloads from models in other frameworks."""
