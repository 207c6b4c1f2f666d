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
    descent: list | None = None


@app.post("/v1/landscapes")
def landscape(request: Request):
    x, y = np.array(request.data["x"]), np.array(request.data["y"])
    a, b = (np.linspace(axis.start, axis.stop, axis.num) for axis in request.grid)
    (xx, xy), (_, yy) = np.cov(x, y, bias=True)
    loss = (a[:, None] + b * x.mean() - y.mean()) ** 2 + (b * b * xx - 2 * b * xy + yy)
    index = [int(at) for at in np.unravel_index(loss.argmin(), loss.shape)]
    reply = {"axes": [a.tolist(), b.tolist()], "loss": loss.tolist(), "argmin": index}
    return (
        reply
        if request.descent == []
        else reply | descend(x, y, np.array([a[len(a) // 10], b[len(b) // 10]]))
    )


def descend(x, y, point):
    """Up to 200 backtracking steps, until a Newton step would gain nothing."""
    design = np.column_stack([np.ones(len(x)), x]) / len(x) ** 0.5
    target, rate, path, losses = y / len(x) ** 0.5, 1.0, [], []
    inverse, residuals = np.linalg.inv(design.T @ design), design @ point - target
    for _ in range(201):
        loss, gradient = residuals @ residuals, 2 * (residuals @ design)
        path.append(point.tolist())
        losses.append(float(loss))
        if gradient @ inverse @ gradient / 4 <= 1e-9 * loss:
            break
        rate /= 0.8
        while True:
            residuals = design @ (point - rate * gradient) - target
            if loss - residuals @ residuals >= 0.1 * rate * (gradient @ gradient):
                break
            rate *= 0.4
        point = point - rate * gradient
    return {"descent": [{"path": path, "loss": losses}]}
