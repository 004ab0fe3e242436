"""Timings of the product beside its peers. `docs/benchmarks.md` says what each one measures."""
