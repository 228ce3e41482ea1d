"""Tools that need PyTorch. Run each from the repository root with `python -m scripts.NAME`."""
