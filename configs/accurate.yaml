# `joint` with a larger audio encoder.
base: joint
audio: {encoder: openai/whisper-small}
