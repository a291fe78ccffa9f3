"""One dataclass for each extractor. Training, `predict` and the served model all come through `extract`."""
