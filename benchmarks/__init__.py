"""Speed and accuracy against fair peers. Run one as `python -m benchmarks.NAME`."""
