"""One weighted network, and the intermediate results that several of its metrics share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

import numpy as np

from tsbids.networks.nulls import NullModel
from tsbids.settings.graph import GraphSettings


@dataclass(frozen=True, eq=False)
class Graph:
    weights: np.ndarray
    """(nodes, nodes), symmetric and not negative, with a zero diagonal."""
    null_model: NullModel = "rewire"
    settings: GraphSettings = field(default_factory=GraphSettings)
    seed: np.random.SeedSequence = field(default_factory=lambda: np.random.SeedSequence(0))
    systems: tuple[str, ...] = ()
    """Each node's system, where known."""
    cut_from: tuple[Graph, int] | None = None
    """For a thresholded network: the whole one, and which of the settings' sparsities this is."""
    known: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False, repr=False)


def once[Value](compute: Callable[[Graph], Value]) -> Callable[[Graph], Value]:
    """Keep a function's result in the graph."""

    @wraps(compute)
    def remembered(graph: Graph) -> Value:
        if compute not in graph.known:
            graph.known[compute] = compute(graph)
        return graph.known[compute]

    return remembered
