# Each encoder's depth, the width and the learning rate of the default recipe.
recipe: joint
search: optuna
trials: 24
space:
  audio.layers: [0, 1, 2]
  face.layers: [0, 1, 2]
  text.layers: [0, 1, 2]
  fusion_layers: [1, 2]
  width: [64, 128, 256]
  learning_rate: {low: 3e-5, high: 2e-3, log: true}
