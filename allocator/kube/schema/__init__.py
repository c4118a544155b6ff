"""Which fields each API type has, and the check of an untyped object against them."""
