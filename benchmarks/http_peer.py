"""The peer of the HTTP rows: a plain FastAPI route that returns `tolist()`.

It takes the surface of a line from centred moments, so that it too spends next to nothing on computing.
"""

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Axis(BaseModel):
    name: str
    start: float
    stop: float
    num: int


class Request(BaseModel):
    data: dict[str, list[float]]
    grid: list[Axis]


@app.post("/v1/landscapes")
def landscape(request: Request):
    x, y = np.array(request.data["x"]), np.array(request.data["y"])
    a, b = (np.linspace(axis.start, axis.stop, axis.num) for axis in request.grid)
    (xx, xy), (_, yy) = np.cov(x, y, bias=True)
    loss = (a[:, None] + b * x.mean() - y.mean()) ** 2 + (b * b * xx - 2 * b * xy + yy)
    index = [int(at) for at in np.unravel_index(loss.argmin(), loss.shape)]
    return {"axes": [a.tolist(), b.tolist()], "loss": loss.tolist(), "argmin": index}
