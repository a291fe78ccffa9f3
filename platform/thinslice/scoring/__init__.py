"""A model bundle, and scoring raw files with it."""
