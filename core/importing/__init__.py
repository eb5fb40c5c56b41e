"""From a user's files and folders to a dataset: finding runs, and their parameters."""
