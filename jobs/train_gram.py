#!/usr/bin/env python
"""Train the speaking-style network. Takes the options of `thinslice train`."""

from thinslice.cli import job

raise SystemExit(job("train", "--config", "paper-gram"))
