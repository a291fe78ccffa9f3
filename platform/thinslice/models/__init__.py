"""Arrays to scores. Nothing here knows how it is trained or distributed."""
