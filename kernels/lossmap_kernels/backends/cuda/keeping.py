"""Stored data sets' columns, kept on the card from one request to the next."""

import threading
from collections.abc import Hashable
from operator import attrgetter

from cachetools import LRUCache

from lossmap_kernels.arrays import DeviceArray


class KeptColumns:
    """By their `lasting_name`. One that is dropped stays on the card while a request is using it."""

    def __init__(self, most_bytes: int) -> None:
        self._columns: LRUCache[Hashable, DeviceArray] = LRUCache(most_bytes, attrgetter("nbytes"))
        self._lock = threading.Lock()

    def find(self, name: Hashable | None) -> DeviceArray | None:
        with self._lock:
            return self._columns.get(name)

    def keep(self, name: Hashable | None, column: DeviceArray) -> None:
        if name is not None and column.nbytes <= self._columns.maxsize:
            with self._lock:
                self._columns[name] = column

    def give_way(self) -> bool:
        """Drop the one that was used longest ago, if there is any."""
        with self._lock:
            return bool(self._columns and self._columns.popitem())
