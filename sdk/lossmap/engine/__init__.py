"""From a request to its reply, by one pipeline for every kind of model."""
