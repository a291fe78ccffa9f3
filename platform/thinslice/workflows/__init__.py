"""The public functions, each a short list of calls."""
