"""A flux-driven drift-reduced Braginskii solver for the edge of a small single-null tokamak."""
