"""A generated corpus: drawn faces, synthetic voices and template transcripts, with an effect planted in each."""
