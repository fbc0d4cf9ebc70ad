"""Speed and memory, beside stock RecBole in the same run: `python -m benchmarks`."""
