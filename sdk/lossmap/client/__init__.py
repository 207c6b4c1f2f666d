"""Calling a lossmap server from Python."""

from lossmap.client.drivers import AsyncClient, Client
from lossmap.client.resources import Checkpoint, Dataset, Info, Job

__all__ = ["AsyncClient", "Checkpoint", "Client", "Dataset", "Info", "Job"]
