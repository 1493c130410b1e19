"""`python -m neap` is the command `neap`, for where that is not on PATH."""

import os
import sys

from ._command import program

os.environ.setdefault("NEAP_PYTHON", sys.executable)
os.execv(program(), ["neap", *sys.argv[1:]])
