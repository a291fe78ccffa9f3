#!/usr/bin/env python
"""Score recordings. Takes the options of `thinslice predict`."""

from thinslice.cli import job

raise SystemExit(job("predict"))
