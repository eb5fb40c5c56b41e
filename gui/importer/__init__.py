"""The import dialog: what was found in a user's files, and what to take from it."""
