"""Plain arrays (HDF5, .npy, .npz, .mat, or in memory), once each axis has a meaning."""
