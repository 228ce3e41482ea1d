"""Finds the lines of a text file that are nearest in meaning to a query. It needs no torch."""

import argparse
from pathlib import Path

import numpy
from numpy.typing import NDArray
from tokenizers import Tokenizer

import rushlight

BATCH = 32
SHOWN = 3


def embed(folder: Path, sentences: list[str]) -> NDArray[numpy.float32]:
    model = rushlight.load(folder / "model.pt2")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    vectors = []
    for start in range(0, len(sentences), BATCH):
        batch = tokenizer.encode_batch(sentences[start : start + BATCH])
        ids = numpy.array([sentence.ids for sentence in batch])
        mask = numpy.array([sentence.attention_mask for sentence in batch])
        vectors.append(model(ids, mask))
    return numpy.concatenate(vectors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what export.py wrote")
    parser.add_argument("text", type=Path)
    parser.add_argument("query")
    flags = parser.parse_args()

    lines = [line for line in flags.text.read_text().splitlines() if line.strip()]
    vectors = embed(flags.folder, [flags.query, *lines])
    similarities = vectors[1:] @ vectors[0]
    for line in similarities.argsort()[::-1][:SHOWN]:
        print(f"{similarities[line]:6.3f}  {lines[line]}")


if __name__ == "__main__":
    main()
