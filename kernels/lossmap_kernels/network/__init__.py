"""Neural networks, as batched matrix products on NumPy or CuPy.

`layout`, `subspace`, `hessian` and `training` see the weights as one flat vector and know nothing of
layers. `dense` and `plane` hold the forward pass, and are what another architecture would replace.
"""
