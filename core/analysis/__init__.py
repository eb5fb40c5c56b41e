"""Errors, profiles, fluctuations and geometry."""
