"""The DRA allocation engine."""
