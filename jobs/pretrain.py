#!/usr/bin/env python
"""Pretrain an encoder. Takes the options of `thinslice pretrain`."""

from thinslice.cli import job

raise SystemExit(job("pretrain"))
