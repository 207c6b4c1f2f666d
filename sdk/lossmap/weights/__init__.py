"""A network's weights on the caller's side: as files, as ids, and out of PyTorch and Keras."""
