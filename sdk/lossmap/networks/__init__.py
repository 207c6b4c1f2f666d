"""The `network` model: from a request to a landscape over a line or plane of weights."""

from lossmap.networks.computation import prepare_network
from lossmap.networks.prediction import predict, predict_from

__all__ = ["predict", "predict_from", "prepare_network"]
