"""Families of the transformers library, each with a tiny configuration."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from scripts.sweeps.models import Architecture, Example, Form

VOCABULARY = 96
# A configuration takes each of these settings that it has.
SETTINGS_BY_VALUE: dict[Any, str] = {
    VOCABULARY: "vocab_size decoder_vocab_size vocab_size_per_layer_input",
    64: """max_position_embeddings n_positions max_target_positions max_seq_len context_length""",
    48: """intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim hidden_dim d_inner
        ffn_hidden_size intermediate_size_mlp""",
    32: """hidden_size d_model n_embd dim embedding_size word_embed_proj_dim pooler_hidden_size
        image_size lru_width attention_hidden_size projection_dim""",
    16: """moe_intermediate_size shared_expert_intermediate_size kv_lora_rank q_lora_rank
        num_mel_bins num_conv_pos_embeddings""",
    8: """head_dim d_kv patch_size qk_rope_head_dim qk_nope_head_dim v_head_dim state_size
        linear_key_head_dim linear_value_head_dim mamba_d_state""",
    5: "sliding_window",
    4: """num_attention_heads n_head n_heads num_heads encoder_attention_heads rotary_dim
        decoder_attention_heads num_experts num_local_experts n_routed_experts
        linear_num_value_heads num_conv_pos_embedding_groups""",
    2: """num_hidden_layers n_layer n_layers num_layers num_decoder_layers encoder_layers
        decoder_layers num_key_value_heads num_experts_per_tok linear_num_key_heads eos_token_id""",
    1: "bos_token_id decoder_start_token_id first_k_dense_replace n_group topk_group",
    0: "pad_token_id",
}
SMALL = {name: value for value, names in SETTINGS_BY_VALUE.items() for name in names.split()}
SMALL |= {"use_cache": False}

LATENT_ATTENTION = {"num_key_value_heads": 4}
HYBRID = {"layer_types": ["linear_attention", "full_attention"]}
MAMBA2_HEADS = {"mamba_n_heads": 8, "mamba_d_head": 8, "mamba_chunk_size": 8}
WAVEFORM = {"conv_dim": [16, 16, 16], "conv_stride": [5, 2, 2], "conv_kernel": [10, 3, 2]}
SWIN = {"embed_dim": 16, "depths": [2, 2], "num_heads": [2, 4], "window_size": 4, "patch_size": 2}
OWN_SETTINGS: dict[str, dict[str, Any]] = {
    "audio-spectrogram-transformer": {"max_length": 40},
    "bamba": MAMBA2_HEADS | {"attn_layer_indices": [1]},
    "convnext": {"hidden_sizes": [8, 16, 24, 32], "depths": [1, 1, 2, 1], "patch_size": 2},
    "data2vec-audio": WAVEFORM | {"num_conv_pos_embeddings": 2},
    "deberta-v2": {
        "relative_attention": True,
        "position_buckets": 8,
        "pos_att_type": ["p2c", "c2p"],
    },
    "deepseek_v2": LATENT_ATTENTION,
    "deepseek_v3": LATENT_ATTENTION,
    "funnel": {"block_sizes": [1, 1], "d_head": 8, "architectures": ["FunnelModel"]},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": 4},
    "hubert": WAVEFORM,
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "lfm2": {"full_attn_idxs": [1]},
    "mamba2": {"num_heads": 8, "n_groups": 2, "chunk_size": 8},
    "mobilebert": {"intra_bottleneck_size": 16},
    "modernbert": {"local_attention": 4},
    # In bfloat16 a near tie may choose either expert, so this one uses them all.
    "olmoe": {"num_experts_per_tok": 4},
    "pegasus_x": {"block_size": 4, "num_global_tokens": 2},
    "qwen3_next": HYBRID,
    "recurrent_gemma": {"num_hidden_layers": 3},
    "segformer": {
        "hidden_sizes": [8, 16, 20, 32],
        "depths": [1, 1, 1, 1],
        "num_attention_heads": [1, 2, 5, 8],
    },
    "sew": WAVEFORM,
    "speech_to_text": {"input_feat_per_channel": 16, "conv_channels": 32},
    "swin": SWIN,
    "swinv2": SWIN,
    "switch_transformers": {"num_sparse_encoder_layers": 1, "num_sparse_decoder_layers": 1},
    "wav2vec2": WAVEFORM,
    "wav2vec2-conformer": WAVEFORM,
    "wavlm": WAVEFORM,
    "whisper": {"max_source_positions": 20},
    "yolos": {"image_size": [48, 64], "num_detection_tokens": 5},
}


def tokens(batch: int, length: int) -> Tensor:
    return torch.randint(3, VOCABULARY, (batch, length))


def text(batch: int, length: int) -> dict[str, Tensor]:
    """Each row is padded a little more than the last."""
    mask = (torch.arange(length) < length - 2 * torch.arange(batch)[:, None]).long()
    return {"input_ids": tokens(batch, length) * mask, "attention_mask": mask}


def pictures(batch: int, _: int) -> dict[str, Tensor]:
    return {"pixel_values": torch.randn(batch, 3, 32, 32)}


def sound(name: str, *shape: int) -> Callable[[int, int], dict[str, Tensor]]:
    return lambda batch, _: {name: torch.randn(batch, *shape)}


def prompt(batch: int, length: int) -> dict[str, Tensor]:
    return {"decoder_input_ids": tokens(batch, length - 4)}


Inputs = tuple[Callable[[int, int], dict[str, Tensor]], ...]
DECODERS = """
    bloom codegen cohere falcon gemma gemma2 gemma3_text glm4 gpt2 gpt_bigcode gpt_neo gpt_neox gptj
    granite llama mistral mpt olmo2 opt phi phi3 qwen2 qwen3 smollm3 stablelm starcoder2
    bitnet ctrl diffllama doge xglm
"""
EXPERTS = """
    deepseek_v2 deepseek_v3 glm4_moe gpt_oss granitemoe llama4_text mixtral olmoe phimoe qwen2_moe
    qwen3_moe ernie4_5_moe jetmoe minimax
"""
STATE_SPACE = "bamba falcon_mamba jamba lfm2 mamba mamba2 qwen3_next recurrent_gemma rwkv"
ENCODERS = """
    albert bert convbert deberta-v2 distilbert electra fnet modernbert mpnet roberta roformer xlnet
    canine funnel mobilebert nystromformer squeezebert xlm yoso
"""
ENCODER_DECODERS = """
    bart blenderbot longt5 m2m_100 marian mt5 nllb-moe pegasus pegasus_x prophetnet
    switch_transformers t5
"""
# The class that builds these families, and what makes their inputs.
KINDS: list[tuple[str, str, Inputs]] = [
    (DECODERS + EXPERTS + STATE_SPACE, "AutoModelForCausalLM", (text,)),
    (ENCODERS, "AutoModel", (text,)),
    (ENCODER_DECODERS, "AutoModelForSeq2SeqLM", (text, prompt)),
    ("beit convnext dinov2 segformer swin vit yolos", "AutoModel", (pictures,)),
    ("dinov3_vit dpt swinv2", "AutoModel", (pictures,)),
    ("wav2vec2-bert", "AutoModel", (sound("input_features", 20, 160),)),
    ("clip siglip", "AutoModel", (text, pictures)),
    (
        "data2vec-audio hubert sew wav2vec2 wav2vec2-conformer wavlm",
        "AutoModel",
        (sound("input_values", 400),),
    ),
    ("audio-spectrogram-transformer", "AutoModel", (sound("input_values", 40, 16),)),
    ("moonshine", "AutoModel", (sound("input_values", 4000), prompt)),
    ("speech_to_text", "AutoModel", (sound("input_features", 40, 16), prompt)),
    ("whisper", "AutoModel", (sound("input_features", 16, 40), prompt)),
]
OTHER_FORMS: dict[Form, str] = {
    "bfloat16": "bert gemma2 llama mamba olmoe qwen3 t5 vit whisper",
    "float16": "gpt2 phi3",
    "dynamic": """bart bert bloom clip deberta-v2 gemma3_text gpt2 llama mixtral modernbert opt
        qwen3_moe t5 whisper""",
    "decomposed": "bert gpt2 llama mamba2 mixtral t5 wav2vec2",
}


def small_settings(default: Any) -> dict[str, Any]:
    known = default.to_dict()
    settings = {name: value for name, value in SMALL.items() if name in known}
    for name in default.sub_configs:
        if (part := getattr(default, name)) is not None:
            settings[name] = small_settings(part)
    return settings


def build(family: str, builder: str, inputs: Inputs) -> Example:
    import transformers

    configure = transformers.CONFIG_MAPPING[family]
    configuration = configure(**small_settings(configure()) | OWN_SETTINGS.get(family, {}))
    model = getattr(transformers, builder).from_config(configuration)
    usual, resized = (
        {name: x for make in inputs for name, x in make(batch, length).items()}
        for batch, length in ((2, 9), (3, 14))
    )
    return Example(model, (), usual, ((), resized))


def architectures() -> Iterator[Architecture]:
    for families, builder, inputs in KINDS:
        for family in families.split():
            others = [form for form, members in OTHER_FORMS.items() if family in members.split()]
            name, make = family.replace("-", "_"), partial(build, family, builder, inputs)
            yield Architecture("transformers", name, make)
            yield from (Architecture("transformers", name, make, form) for form in others)
