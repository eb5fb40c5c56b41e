"""GBS: results files in, and a restart made from the user's own."""
