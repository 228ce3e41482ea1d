"""Answers a question with SmolLM2, always taking the likeliest token. It needs no torch."""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import rushlight

CONTEXT = 1024


def continuation(session: rushlight.Session, prompt: list[int]) -> Iterator[int]:
    """The first call fills the session's cache with the prompt, and each later one adds a token."""
    tokens, start = prompt, 0
    while start + len(tokens) < CONTEXT:
        best = int(session(numpy.array(tokens), start).argmax())
        yield best
        tokens, start = [best], start + len(tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what export.py wrote")
    parser.add_argument("question")
    parser.add_argument("--tokens", type=int, default=256, help="the most to generate")
    flags = parser.parse_args()

    model = rushlight.load(flags.folder / "model.pt2")
    tokenizer = Tokenizer.from_file(str(flags.folder / "tokenizer.json"))
    template = (flags.folder / "template.txt").read_text()
    prompt = tokenizer.encode(template.replace("{question}", flags.question)).ids
    if len(prompt) >= CONTEXT:
        parser.error(f"the prompt has {len(prompt)} tokens, and must have fewer than {CONTEXT}")

    text, times = DecodeStream(skip_special_tokens=True), [time.perf_counter()]
    for token in continuation(model, prompt):
        times.append(time.perf_counter())
        print(text.step(tokenizer, token) or "", end="", flush=True)
        if token == tokenizer.token_to_id("<|im_end|>") or len(times) > flags.tokens:
            break
    print()
    print(f"{len(prompt)} tokens read in {times[1] - times[0]:.2f} s", file=sys.stderr)
    if later := len(times) - 2:
        print(f"{later / (times[-1] - times[1]):.1f} tokens a second", file=sys.stderr)


if __name__ == "__main__":
    main()
