"""Speech encoders."""

from typing import Any

import transformers

from benchmarks.models import Keywords, Workload, smooth_noise, with_random_weights


def whisper_tiny_encoder() -> Workload:
    """Thirty seconds of mel spectrogram."""
    encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    return Workload(Keywords(encoder, "input_features"), (smooth_noise(1, 80, 3000) / 2,))


def wav2vec2_small() -> Workload:
    """Two seconds of waveform through wav2vec 2.0's convolutions and a smaller transformer."""
    settings: dict[str, Any] = {
        "hidden_size": 512,
        "intermediate_size": 2048,
        "num_hidden_layers": 4,
        "num_attention_heads": 8,
    }
    model = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(**settings))
    waveform = smooth_noise(1, 200, 160).flatten(1)
    return with_random_weights(Keywords(model, "input_values"), waveform)
