# The default: the joint model over frozen, multilingual hub encoders.
# Ridge regression gives the starting point. The transformer learns what it leaves, and is kept where that helps.
base: null
model: joint
audio: {encoder: openai/whisper-small, frozen: true}
face: {encoder: timm/vit_base_patch32_clip_224.openai, frozen: true}
text: {encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2, frozen: true}
ridge: true
width: 128
fusion_layers: 1
dropout: 0.1

epochs: 20
patience: 2
batch_size: 64
optimizer: adam
learning_rate: 1e-4
refit: true
folds: auto
