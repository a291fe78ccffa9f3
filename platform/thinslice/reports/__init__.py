"""Pages, plots and wording, as pure functions of stored results."""
