"""Finding minima and telling how sure they are. A solver sees only the `Objective` protocol."""
