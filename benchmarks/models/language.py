"""Transformers over text."""

from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.export import Dim

from benchmarks.models import Keywords, Workload, token_ids, with_random_weights

TEXT = ("input_ids", "attention_mask")


def sentences(batch: int, length: int) -> tuple[Tensor, Tensor]:
    """Tokens and their mask. The first sentence fills its row and the last about half."""
    lengths = torch.linspace(length, length // 2, batch).unsqueeze(1)
    mask = (torch.arange(length) < lengths).long()
    return token_ids(batch, length) * mask, mask


def bert_base(batch: int = 1) -> Workload:
    model = transformers.BertModel.from_pretrained("google-bert/bert-base-uncased")
    return Workload(Keywords(model, *TEXT), sentences(batch, 128))


class MeanEmbedding(nn.Module):
    """One unit vector for each sentence."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = Keywords(encoder, *TEXT)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        total = (self.encoder(tokens, mask) * mask[..., None]).sum(dim=1)
        return nn.functional.normalize(total / mask.sum(dim=1, keepdim=True))


def minilm(batch: int = 1) -> Workload:
    encoder = transformers.BertModel.from_pretrained(
        "sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False
    )
    any_length = {1: Dim("length", max=512)}
    return Workload(MeanEmbedding(encoder), sentences(batch, 128), (any_length, any_length))


def distilgpt2() -> Workload:
    model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2", use_cache=False)
    any_length = {1: Dim("length", max=1024)}
    return Workload(Keywords(model, "input_ids"), (token_ids(1, 64),), ((any_length,),))


class CachedDecoder(nn.Module):
    """Takes and returns the keys and values of each layer as plain tensors."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor, layers: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Any]:
        cache: Any = transformers.DynamicCache()
        for index, (keys, values) in enumerate(layers):
            cache.update(keys, values, index)
        logits = self.model(tokens, cache=cache, use_cache=True).logits
        return logits, [(layer.keys, layer.values) for layer in cache.layers]


@torch.no_grad()
def smollm2_decode() -> Workload:
    """One new token after 128 cached ones."""
    decoder = CachedDecoder(
        transformers.LlamaForCausalLM.from_pretrained(
            "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32
        )
    )
    _, prompt = decoder(token_ids(1, 128), [])
    layers = [(keys.contiguous(), values.contiguous()) for keys, values in prompt]
    any_length = {2: Dim("cached", max=2047)}
    shapes = (None, [(any_length, any_length)] * len(layers))
    return Workload(decoder, (token_ids(1, 1), layers), shapes)


def llama_prefill() -> Workload:
    settings: dict[str, Any] = {
        "hidden_size": 768,
        "intermediate_size": 2048,
        "num_hidden_layers": 8,
        "num_attention_heads": 12,
        "num_key_value_heads": 3,
        "tie_word_embeddings": True,
        "use_cache": False,
    }
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**settings))
    return with_random_weights(Keywords(model, "input_ids"), token_ids(1, 64))


@torch.no_grad()
def t5_small() -> Workload:
    """64 tokens in and 32 out, with attention written out as products and a softmax."""
    settings: dict[str, Any] = {"use_cache": False, "attn_implementation": "eager"}
    config = transformers.T5Config(**settings)
    model = transformers.T5ForConditionalGeneration(config)
    module = Keywords(model, *TEXT, "decoder_input_ids")
    workload = with_random_weights(module, *sentences(1, 64), token_ids(1, 32))
    # T5 does not scale its attention scores: trained query weights hold the factor.
    for name, weight in model.named_parameters():
        if name.endswith(".q.weight"):
            weight.mul_(config.d_kv**-0.5)
    return workload
