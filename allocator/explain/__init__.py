"""Causes, fixes, health findings, and the words for them."""
