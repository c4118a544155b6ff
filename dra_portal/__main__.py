import sys

from dra_portal.cli import main

sys.exit(main())
