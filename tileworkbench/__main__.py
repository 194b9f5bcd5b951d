"""`python -m tileworkbench` is the `tileworkbench` command."""

import sys

from .cli import main

sys.exit(main())
