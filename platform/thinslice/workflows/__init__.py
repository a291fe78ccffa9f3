"""Each job of a user, as a short list of calls to the rooms below."""
