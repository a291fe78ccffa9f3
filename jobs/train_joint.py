#!/usr/bin/env python
"""Train the joint model. Takes the options of `thinslice train`."""

from thinslice.cli import job

raise SystemExit(job("train"))
