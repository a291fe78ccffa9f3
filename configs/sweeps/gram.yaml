# Filter counts, and the depths of the convolutional and dense parts, of the speaking-style network.
# Each epoch takes a random 3 s of each clip, which is quicker than all of it and overfits less.
recipe: paper-gram
search: optuna
trials: 24
set:
  network: "{convolutions}C({filters})+G+B+{dense_layers}D"
  dense: 256
  standardise: true
  passage_seconds: 3
  epochs: 60
  patience: 10
  averaging: 0.85
space:
  filters: [16, 32, 64, 128]
  convolutions: [2, 3, 4, 5]
  dense_layers: [1, 2]
  learning_rate: {low: 1e-4, high: 1e-3, log: true}
