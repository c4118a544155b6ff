"""Reads a live cluster into a redacted dump. Nothing here imports Django."""
