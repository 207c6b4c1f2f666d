"""From a PyTorch module and its data, as a caller has them, to the model of a request."""
