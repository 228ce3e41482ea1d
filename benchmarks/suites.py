"""The names of the benchmark's models, known without the seconds that importing PyTorch takes."""

ZOO = (
    "tiny_mlp",
    "lstm",
    "mobilenet_v3_large",
    "resnet18",
    "resnet50",
    "convnext_tiny",
    "minilm",
    "bert_base",
    "vit_base",
    "distilgpt2",
    "whisper_tiny_encoder",
    "smollm2_decode",
)
SUITES = {
    "zoo": ZOO,
    "others": (
        "unet",
        "efficientnet_b0",
        "densenet121",
        "regnet_y_1_6gf",
        "swin_t",
        "r3d_18",
        "t5_small",
        "wav2vec2_small",
        "llama_prefill",
        "gru_tagger",
    ),
    "batch8": (
        "lstm",
        "mobilenet_v3_large",
        "resnet18",
        "resnet50",
        "convnext_tiny",
        "minilm",
        "bert_base",
    ),
    "decomposed": ZOO,
}


def select(suite: str, only: list[str] | None) -> list[str]:
    """The models that a command line asks for."""
    if unknown := set(only or ()) - set(SUITES[suite]):
        choices = ", ".join(SUITES[suite])
        raise SystemExit(f"no {', '.join(sorted(unknown))} in {suite}, which has {choices}")
    return list(dict.fromkeys(only or SUITES[suite]))
