# Filter counts, and the depths of the convolutional and dense parts, of the speaking-style network.
recipe: paper-gram
search: optuna
trials: 24
set:
  network: "{convolutions}C({filters})+G+B+{dense_layers}D"
  standardise: true
  epochs: 40
  patience: 10
space:
  filters: [16, 32, 64, 128]
  convolutions: [1, 2, 3]
  dense_layers: [1, 2, 3]
  learning_rate: {low: 1e-4, high: 3e-3, log: true}
