"""Tables, folders and questionnaire answers to one validated list of clips."""
