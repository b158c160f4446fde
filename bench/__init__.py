"""The benchmarks behind docs/performance.md. `scripts/bench` runs them."""
