"""Any PyTorch network: the caller's module itself, or a graph that was exported from one.

`outline`, `graph`, `operators`, `workload`, `objective` and `isolation` import no PyTorch, so that a server
loads it only in a child process.
"""
