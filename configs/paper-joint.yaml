# Masumura et al., "Joint Modeling of Big Five and HEXACO for Multimodal Apparent Personality-trait Recognition".
base: null
model: joint
audio: {layers: 4}
face: {encoder: timm/mobilenetv3_small_100.lamb_in1k, layers: 2}
text: {layers: 6}
fusion_layers: 2
width: 256
attention_heads: 4
dropout: 0.1

epochs: 100
patience: 5
batch_size: 8
optimizer: radam
learning_rate: 1e-4
