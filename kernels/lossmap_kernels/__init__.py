"""The numerics of lossmap: arrays in, arrays out."""
