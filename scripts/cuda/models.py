"""The benchmark's architectures with random weights, which need no network."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers
from torch.export import Dim

from benchmarks.models import (
    Keywords,
    Workload,
    language,
    small,
    smooth_noise,
    token_ids,
    vision,
    with_random_weights,
)


def vit_base() -> Workload:
    model = transformers.ViTForImageClassification(transformers.ViTConfig())
    return with_random_weights(Keywords(model, "pixel_values"), smooth_noise(1, *vision.PICTURE))


def bert(**settings: Any) -> Workload:
    model = transformers.BertModel(transformers.BertConfig(**settings))
    return with_random_weights(Keywords(model, *language.TEXT), *language.sentences(1, 128))


def distilgpt2() -> Workload:
    settings: dict[str, Any] = {"n_layer": 6, "use_cache": False}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**settings))
    return with_random_weights(Keywords(model, "input_ids"), token_ids(1, 64))


def whisper_tiny_encoder() -> Workload:
    encoder = transformers.WhisperModel(transformers.WhisperConfig()).encoder
    return with_random_weights(Keywords(encoder, "input_features"), smooth_noise(1, 80, 3000) / 2)


@torch.no_grad()
def smollm2_decode() -> Workload:
    """One new token after 128 cached ones."""
    settings: dict[str, Any] = {
        "vocab_size": 49152,
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_hidden_layers": 30,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
    }
    decoder = language.CachedDecoder(
        transformers.LlamaForCausalLM(transformers.LlamaConfig(**settings))
    )
    _, prompt = decoder.eval()(token_ids(1, 128), [])
    layers = [(keys.contiguous(), values.contiguous()) for keys, values in prompt]
    any_length = {2: Dim("cached", max=2047)}
    shapes = (None, [(any_length, any_length)] * len(layers))
    return Workload(decoder, (token_ids(1, 1), layers), shapes)


CLASSIFIERS = ("resnet18", "resnet50", "mobilenet_v3_large", "convnext_tiny")
BUILDERS: dict[str, Callable[[], Workload]] = {
    **{name: partial(vision.classifier, name) for name in CLASSIFIERS},
    "vit_base": vit_base,
    "bert_base": bert,
    "minilm": partial(bert, hidden_size=384, intermediate_size=1536, num_hidden_layers=6),
    "distilgpt2": distilgpt2,
    "smollm2_decode": smollm2_decode,
    "whisper_tiny_encoder": whisper_tiny_encoder,
    "lstm": small.lstm,
    "tiny_mlp": small.tiny_mlp,
}
