"""BOUT++ and Hermes-3: dumps in, per-rank restart files out."""
