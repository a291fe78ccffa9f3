"""File to arrays. Training, `predict` and the served model all come through `extract`."""
