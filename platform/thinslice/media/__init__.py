"""Each file is decoded once, into 16 kHz sound and crops of the main face."""
