"""Small pieces that panels are built from."""
