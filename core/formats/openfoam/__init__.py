"""OpenFOAM cases: reading them, and writing a case that restarts from a state."""
