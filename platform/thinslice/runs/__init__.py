"""A model spec, data and splits: the key of a run, its protocol and its held-out table."""
