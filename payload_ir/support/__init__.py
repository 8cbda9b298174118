"""Errors, files and recursion: nothing here knows of IR."""
