"""The request and the reply, as they are on the wire."""
