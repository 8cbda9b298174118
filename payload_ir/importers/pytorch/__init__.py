"""Payloads from PyTorch. Importing this package imports torch."""
