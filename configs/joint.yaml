# The default: the joint model over frozen, multilingual hub encoders.
# Ridge regression gives the starting point, and the transformer learns what it leaves.
base: null
model: joint
audio: {encoder: openai/whisper-base, frozen: true}
face: {encoder: facebook/dinov2-small, frozen: true}
text: {encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2, frozen: true}
ridge: true
width: 128
fusion_layers: 1
dropout: 0.1

epochs: 20
patience: 3
batch_size: 64
optimizer: adam
learning_rate: 1e-4
refit: true
folds: auto
