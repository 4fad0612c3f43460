"""The benchmarks that `python -m benchmarks` runs. Each has a function `run`."""
