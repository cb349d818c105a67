"""Benchmarks. Each measures nmph-db beside a baseline, and checks that their answers agree."""

import os

# Set before any of these libraries is imported.
os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}
