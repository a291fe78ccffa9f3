#!/usr/bin/env python
"""Write the missing feature shards. Takes the options of `thinslice preprocess`."""

from thinslice.cli import job

raise SystemExit(job("preprocess"))
