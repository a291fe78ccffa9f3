# `joint`, and all of whisper-small's layers over each whole clip. Sound takes about twice as long.
base: joint
extractors:
  whole_clip_small:
    {kind: audio_states, encoder: openai/whisper-small, windows: whole, window_seconds: 30, depth: 0, std_every: 0}
