"""The shipped samples and the programs that made them."""
