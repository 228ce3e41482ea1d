"""Sweeps that make their cases from the installed PyTorch, and judge a binary by them."""
