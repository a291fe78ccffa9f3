"""A job that takes each node's word for its GPU. What is scheduled there runs on the CPU."""

import sys

from thinslice.cli import program
from thinslice.cluster import capacity
from thinslice.models.device import Gpu

capacity.local_gpu = lambda: Gpu("", 12)
raise SystemExit(program(sys.argv[1:], as_job=True))
