#!/usr/bin/env python3
"""Runs the `dra-portal` commands, and Django's own, from a checkout."""

import sys

from dra_portal.cli import main

if __name__ == "__main__":
    sys.exit(main())
