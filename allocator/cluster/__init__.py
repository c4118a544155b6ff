"""A snapshot indexed for questions, its state, and the changes that a what-if can make to it."""
