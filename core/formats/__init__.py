"""One module per file format: readers and restart writers."""
