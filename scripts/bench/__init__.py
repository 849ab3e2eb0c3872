"""The benchmarks, which `benchmark.py` runs."""
