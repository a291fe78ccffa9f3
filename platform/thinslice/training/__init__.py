"""The one training loop, and the protocol around it. Nothing here knows of Ray."""
