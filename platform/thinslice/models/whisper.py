"""Whisper's encoder and decoder (Radford et al., 2022), over layers that are named as in transformers."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from thinslice.models.attention import attend, split

RATE = 16_000
FRAMES, SAMPLES_A_FRAME = 1500, 320  # of the 30 s that it was trained on
UNIT_STRIDE = 4  # which leaves as many feed-forward units as a layer has outputs
MARGIN, SAMPLED = 100, 160  # frames of padding: those that follow the sound, and those that stand for all the rest


class WhisperEncoder(nn.Module):
    """Calls the layers one by one, since the stock encoder refuses input that is not padded to 30 s."""

    filters: Tensor

    def __init__(self, encoder: Any, heads: int) -> None:
        from torchaudio.functional import melscale_fbanks

        super().__init__()
        self.encoder, self.heads, (self.width, bands, _) = encoder, heads, encoder.conv1.weight.shape
        filters = melscale_fbanks(201, 0, RATE / 2, bands, RATE, "slaney", "slaney")
        self.register_buffer("filters", filters.T.contiguous(), persistent=False)

    def forward(self, waves: Tensor, depth: int = 0, units: bool = False) -> list[Tensor]:  # (B, samples)
        """A `depth` of 0 is all layers. With `units`, it returns some of each one's feed-forward units instead."""
        states = [self._convolved(waves)]
        hidden = states[0] + self.encoder.embed_positions.weight[: states[0].shape[1]]
        layers, activations = list(self.encoder.layers)[: depth or None], []
        for layer in layers:
            hidden, inner = self._block(layer, hidden)
            activations += [inner[..., ::UNIT_STRIDE].contiguous()] if units else []
            if not (units and layer is layers[-1]):
                states.append(hidden := hidden + layer.fc2(inner))
        return activations if units else states

    def padded(self, wave: Tensor) -> tuple[Tensor, Tensor]:
        """The last states of a `wave` as if it were padded to 30 s: (1, frames, width), and their logits' bias.

        Whisper loses words without its padding. An even sample of the padding's frames does as well, if attention
        weights each by the number of frames that it stands for.
        """
        own = min(FRAMES, len(wave) // SAMPLES_A_FRAME + MARGIN)
        own = own if own + SAMPLED < FRAMES else FRAMES
        states = self._convolved(F.pad(wave, (0, own * SAMPLES_A_FRAME - len(wave)))[None])
        positions, bias = torch.arange(own), torch.zeros(own)
        if own < FRAMES:
            states = torch.cat([states[:, :-2], states[:, -3:-2].expand(-1, SAMPLED + 2, -1)], 1)
            positions = torch.cat([positions, torch.linspace(own, FRAMES - 1, SAMPLED).long()])
            bias = torch.cat([bias, torch.full([SAMPLED], (FRAMES - own) / SAMPLED).log()])
        hidden, bias = states + self.encoder.embed_positions.weight[positions], bias[None].to(states)
        for layer in self.encoder.layers:
            hidden, inner = self._block(layer, hidden, bias)
            hidden = hidden + layer.fc2(inner)
        return self.encoder.layer_norm(hidden), bias

    def _convolved(self, waves: Tensor) -> Tensor:  # (B, samples) to (B, frames, width)
        with torch.autocast(waves.device.type, enabled=False):
            spectrum = torch.stft(waves, 400, 160, window=torch.hann_window(400).to(waves), return_complex=True)
            mel = (self.filters @ (spectrum.real.square() + spectrum.imag.square()))[..., :-1].clamp(min=1e-10).log10()
            mel = (torch.maximum(mel, mel.amax((1, 2), keepdim=True) - 8) + 4) / 4
        first, second = self.encoder.conv1, self.encoder.conv2
        hidden = F.gelu(F.conv1d(mel.to(first.weight.dtype), first.weight, first.bias, padding=1))
        return F.gelu(F.conv1d(hidden, second.weight, second.bias, stride=2, padding=1)).mT.contiguous()

    def _block(self, layer: Any, hidden: Tensor, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The states after self-attention, and the feed-forward units."""
        own, normed = layer.self_attn, layer.self_attn_layer_norm(hidden)
        queries, keys, values = (split(one(normed), self.heads) for one in (own.q_proj, own.k_proj, own.v_proj))
        hidden = hidden + own.out_proj(attend(queries, keys, values, bias))
        return hidden, F.gelu(layer.fc1(layer.final_layer_norm(hidden)))


class Decoding:
    """The decoder over one stretch of sound, with a key-value cache."""

    def __init__(self, decoder: Any, heads: int, encoded: Tensor, bias: Tensor) -> None:
        self.decoder, self.heads, self.bias, self.position = decoder, heads, bias, 0
        self.cross_kv = [
            [split(one(encoded), heads).contiguous() for one in (layer.encoder_attn.k_proj, layer.encoder_attn.v_proj)]
            for layer in decoder.layers
        ]
        shape = len(decoder.layers), 3, 1, heads, len(decoder.embed_positions.weight), encoded.shape[-1] // heads
        self.cache = encoded.new_empty(shape)  # self-attention's keys and values, and cross-attention's queries

    def step(self, tokens: Tensor) -> Tensor:
        """The logits of the token that follows these."""
        decoder, first, last = self.decoder, self.position, self.position + len(tokens)
        hidden = (decoder.embed_tokens.weight[tokens] + decoder.embed_positions.weight[first:last])[None]
        mask = hidden.new_ones(len(tokens), last, dtype=torch.bool).tril(first) if len(tokens) > 1 else None
        for layer, (keys, values, cross_queries), cross_kv in zip(
            decoder.layers, self.cache, self.cross_kv, strict=True
        ):
            own, normed = layer.self_attn, layer.self_attn_layer_norm(hidden)
            queries, keys[:, :, first:last], values[:, :, first:last] = (
                split(one(normed), self.heads) for one in (own.q_proj, own.k_proj, own.v_proj)
            )
            hidden = hidden + own.out_proj(attend(queries, keys[:, :, :last], values[:, :, :last], mask))
            queries = split(layer.encoder_attn.q_proj(layer.encoder_attn_layer_norm(hidden)), self.heads)
            cross_queries[:, :, first:last] = queries
            hidden = hidden + layer.encoder_attn.out_proj(attend(queries, cross_kv[0], cross_kv[1], self.bias))
            hidden = hidden + layer.fc2(F.gelu(layer.fc1(layer.final_layer_norm(hidden))))
        self.position = last
        return decoder.embed_tokens(decoder.layer_norm(hidden[0, -1])).float()  # tied to the output

    def cross_attention(self, heads: list[tuple[int, int]], first: int, frames: int) -> Tensor:
        """The logits of these (layer, head) pairs, from the `first` position on: (heads, positions, frames)."""
        queries = torch.stack([self.cache[layer, 2, 0, head, first : self.position] for layer, head in heads])
        keys = torch.stack([self.cross_kv[layer][0][0, head, :frames] for layer, head in heads])
        return queries.float() @ keys.float().mT / keys.shape[2] ** 0.5
