"""Both papers' networks as a competent user would write them, from stock layers."""

import math

import timm
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pad_sequence


class PlainGram(nn.Module):
    def __init__(self, traits, filters=128, convolutions=1, dense_layers=2, width=512):
        super().__init__()
        sizes, styles = [39] + [filters] * convolutions, filters * (filters + 1) // 2
        self.convolutions = nn.ModuleList(nn.Conv1d(size, filters, 3, padding=1) for size in sizes[:-1])
        self.register_buffer("triangle", torch.tril_indices(filters, filters))
        dense = [
            layer
            for size in [styles] + [width] * (dense_layers - 1)
            for layer in (nn.Linear(size, width), nn.ReLU(), nn.Dropout(0.4))
        ]
        self.top = nn.Sequential(nn.BatchNorm1d(styles), nn.ReLU(), *dense, nn.Linear(width, traits))

    def forward(self, x):  # (B, T, 39)
        h = x.mT
        for convolution in self.convolutions:
            h = convolution(h).relu()
        return self.top((h @ h.mT / h.shape[2])[:, self.triangle[0], self.triangle[1]])


def stack(layers):
    layer = nn.TransformerEncoderLayer(256, 4, 1024, 0.1, F.silu, batch_first=True, norm_first=True)
    layer.self_attn.dropout, layer.dropout.p = 0.0, 0.0  # dropout just where ours has it
    return nn.TransformerEncoder(layer, layers, nn.LayerNorm(256), enable_nested_tensor=False)


class PlainJoint(nn.Module):
    def __init__(self, traits):
        super().__init__()
        self.sound = nn.Sequential(
            *(layer for size in (80, 256) for layer in (nn.Conv1d(size, 256, 3, padding=1), nn.SiLU(), nn.MaxPool1d(2)))
        )
        self.mobilenet = timm.create_model("mobilenetv3_small_100", num_classes=0)
        self.project, self.words, self.segments = (
            nn.Linear(576, 256),
            nn.Embedding(8192, 256),
            nn.Parameter(torch.zeros(3, 256)),
        )
        self.encoders, self.fusion = nn.ModuleList(map(stack, (4, 6, 2))), stack(2)
        self.attention, self.head = (
            nn.Sequential(nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 1)),
            nn.Linear(256, traits),
        )
        angles = torch.arange(4096)[:, None] * torch.exp(torch.arange(0, 256, 2) * -math.log(10_000) / 256)
        self.register_buffer("positions", torch.stack([angles.sin(), angles.cos()], 2).flatten(1))

    def forward(self, bands, tokens, faces, lengths):
        self.mobilenet.eval()
        if faces.is_cuda:  # or cuDNN would spend a second on each new number of faces
            faces = F.pad(faces, (0, 0, 0, 0, 0, 0, 0, -len(faces) % 64))
        pictures = self.mobilenet.forward_features(faces.permute(0, 3, 1, 2) / 127.5 - 1).mean((2, 3))[
            : sum(lengths[2])
        ]
        fronts = (
            self.sound(bands.mT).mT,
            self.words(tokens),
            pad_sequence(self.project(pictures).split(lengths[2]), True),
        )
        parts, masks = [], []
        for x, own, encoder, segment in zip(fronts, lengths, self.encoders, self.segments, strict=True):
            masks.append((torch.arange(x.shape[1]) >= torch.tensor(own)[:, None]).to(x.device))
            parts.append(encoder(x + self.positions[: x.shape[1]], src_key_padding_mask=masks[-1]) + segment)
        mask = torch.cat(masks, 1)
        h = self.fusion(torch.cat(parts, 1), src_key_padding_mask=mask)
        return self.head((self.attention(h).masked_fill(mask[..., None], -torch.inf).softmax(1) * h).sum(1)).sigmoid()


def pad_joint(clips):
    bands, tokens, faces, labels = zip(*clips, strict=True)
    lengths = [len(own) // 4 for own in bands], list(map(len, tokens)), list(map(len, faces))
    return pad_sequence(bands, True), pad_sequence(tokens, True), torch.cat(faces), lengths, torch.stack(labels)


def epoch(network, optimizer, loader, loss_of):
    """Returns the mean loss."""
    device, total = next(network.parameters()).device, 0.0
    network.train()
    for batch in loader:
        *inputs, labels = (part.to(device, non_blocking=True) if torch.is_tensor(part) else part for part in batch)
        loss = loss_of(network(*inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.detach()
    return float(total) / len(loader)
