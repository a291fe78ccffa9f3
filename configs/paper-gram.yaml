# Yu, Markov and Karpov, "Speaking Style Based Apparent Personality Recognition", SPECOM 2019: their best system.
base: null
model: gram
modalities: [audio]
network: C(128)+G+B+2D
dense: 512
dropout: 0.4

epochs: 300
batch_size: 16
optimizer: adam
learning_rate: 1e-4
l2: 1e-4
refit: true
