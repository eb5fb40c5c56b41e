"""Meshes, runs and datasets, read lazily."""
