"""Filler text."""

import random

_VOCABULARY = "the window shows a list of open orders with their dates and totals, and one button to save each of them."


def prose(characters: int, seed: int = 0) -> str:
    return " ".join(random.Random(seed).choices(_VOCABULARY.split(), k=characters // 2))[:characters]
