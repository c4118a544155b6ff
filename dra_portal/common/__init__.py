"""Pieces that several apps share."""
