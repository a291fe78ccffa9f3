# `joint` with larger encoders.
base: joint
audio: {encoder: openai/whisper-small}
face: {encoder: facebook/dinov2-base}
