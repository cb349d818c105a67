"""Benchmarks. Each measures nmph-db beside a baseline, and checks that their answers agree."""
