"""Arrays that are as strict as CuPy's about where they live: host and device never mix unasked."""

import numpy as np


class OnDevice(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, values):
        self.values = np.asarray(values)

    def __array__(self, *args, **kwargs):
        raise TypeError("a device array became a host array without a copy")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return on_device(getattr(ufunc, method))(*args, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        return on_device(function)(*args, **kwargs)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(self.values, name)
        return on_device(found) if callable(found) else wrap(found)

    def __getitem__(self, index):
        return wrap(self.values[unwrap(index, hosts=True)])

    def __setitem__(self, index, values):
        self.values[unwrap(index, hosts=True)] = unwrap(values)

    def __iter__(self):
        return map(wrap, self.values)

    def __len__(self):
        return len(self.values)

    def __bool__(self):
        return bool(self.values)

    def __int__(self):
        return int(self.values)

    def __float__(self):
        return float(self.values)


def unwrap(value, hosts=False):
    if isinstance(value, tuple | list):
        return type(value)(unwrap(item, hosts) for item in value)
    if isinstance(value, np.ndarray) and not hosts:
        raise TypeError("a host array was given to the device")
    return value.values if isinstance(value, OnDevice) else value


def wrap(value):
    if isinstance(value, tuple | list):
        return [wrap(item) for item in value] if isinstance(value, list) else tuple(map(wrap, value))
    return OnDevice(value) if isinstance(value, np.ndarray | np.generic) else value


def on_device(function):
    def call(*args, **kwargs):
        with np.errstate(all="ignore"):
            return wrap(function(*unwrap(args), **{key: unwrap(value) for key, value in kwargs.items()}))

    return call


class Namespace:
    """NumPy's functions in the manner of the `cupy` module."""

    def __init__(self, module=np):
        self.module = module

    def asarray(self, values, dtype=None):
        if isinstance(values, OnDevice):
            return OnDevice(np.asarray(values.values, dtype))
        return OnDevice(np.array(values, dtype))

    def __getattr__(self, name):
        found = getattr(self.module, name)
        if name == "linalg":
            return Namespace(found)
        return on_device(found) if callable(found) and not isinstance(found, type) else found
