#!/usr/bin/env python
"""Run a sweep. Takes the options of `thinslice tune`."""

from thinslice.cli import job

raise SystemExit(job("tune"))
