# The default recipe's encoders, the depth at which each is read, their pooling, the learner and the network's depth.
# The first trial is the default itself. Each encoder runs once, and trials share its states.
recipe: joint
search: random
trials: 24
folds: auto
space:
  audio.encoder: [openai/whisper-small, openai/whisper-base]
  audio.depth: [7, 4, 12]
  audio.std_every: [0, 2]
  face.encoder: [timm/vit_base_patch32_clip_224.openai, facebook/dinov2-small]
  face.views: [[body], [head, body]]
  face.layers_read: [4, 2]
  face.pooling: [[class], [class, mean]]
  learner: [residual, ridge]
  fusion_layers: [1, 2]
