"""Every field of a request, with every other and with every kind of model."""
