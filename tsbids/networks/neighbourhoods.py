"""Local efficiency: the efficiency of the subgraph of each node's neighbours."""

import numpy as np

from tsbids.compute.kernels import kernel
from tsbids.compute.simd import broadcast, lane_count, load, padded, shorter, smallest, splat, store
from tsbids.networks.paths import edge_lengths, efficiency, relax


def local_efficiency(weights: np.ndarray) -> np.ndarray:
    """For each node, the efficiency of the subgraph of its neighbours."""
    size = len(weights)
    depth = (size - 1).bit_length()
    # A matrix for each level of the tree, and the panel.
    matrices = padded(depth + 2, size, np.float64)
    matrices[0, :size, :size] = edge_lengths(weights)
    return _local_efficiency(weights > 0, matrices, depth)


@kernel
def _local_efficiency(linked: np.ndarray, matrices: np.ndarray, depth: int) -> np.ndarray:
    """Nodes are the leaves of a binary tree. A branch holds the distances among the neighbours of any of its
    leaves, through the neighbours of all of them, so that leaves share those pivots. On a complete network
    that takes N^3 log N steps in place of N^4.
    """
    size = len(linked)
    members = np.empty((depth + 1, size), np.int64)
    pivoted = np.empty((depth + 1, size), np.int64)
    sizes, kept, pivots = np.empty(depth + 1, np.int64), np.empty(size, np.uint64), np.empty(size, np.int64)
    sizes[0] = size
    for node in range(size):
        members[0, node], pivoted[0, node] = node, False
    result = np.empty(size)
    for leaf in range(size):
        for level in range(1, depth + 1):
            span = 1 << (depth - level)
            if leaf % span:
                continue
            last = min(leaf + span, size)
            count = pivot_count = 0
            for index in range(sizes[level - 1]):
                node, links = members[level - 1, index], 0
                for other in range(leaf, last):
                    links += linked[node, other]
                kept[count], members[level, count], pivots[pivot_count] = index, node, count
                pivoted[level, count] = links == last - leaf
                pivot_count += pivoted[level, count] > pivoted[level - 1, index]
                count += links > 0
            sizes[level] = count
            parent, branch = matrices[level - 1], matrices[level]
            for row in range(count):
                source = kept[row]
                for column in range(np.uint64(row + 1)):
                    branch[np.uint64(row), column] = parent[source, kept[column]]
            relax(branch, count, pivots[:pivot_count], matrices[-1])
        result[leaf] = efficiency(matrices[depth], sizes[depth])
    return result


def nested_local_efficiency(weights: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
    """(cutoffs, nodes), in the networks of the edges that reach each of the falling `cutoffs`.

    A node's subgraph grows from one network to the next. Its new edges are the longest, so few of them
    shorten a path, and only their ends and the new neighbours need be pivots.
    """
    size = len(weights)
    levels = np.where(weights > 0, np.searchsorted(-cutoffs, -weights), len(cutoffs)).astype(np.uint16)
    pairs = np.column_stack(np.tril_indices(size, -1)).astype(np.uint16)
    joining = levels[*pairs.T]
    edges, starts = (
        pairs[joining.argsort(stable=True)],
        np.sort(joining).searchsorted(range(len(cutoffs) + 1)),
    )
    neighbours, scratch = levels.argsort(stable=True), padded(2, size, np.float64)
    return _nested_local_efficiency(edge_lengths(weights), levels, neighbours, edges, starts, scratch)


@kernel
def _nested_local_efficiency(
    lengths: np.ndarray,
    levels: np.ndarray,
    neighbours: np.ndarray,
    edges: np.ndarray,
    starts: np.ndarray,
    scratch: np.ndarray,
) -> np.ndarray:
    """`levels` says in which network each edge first is. `neighbours` and `edges` are sorted by that."""
    distances, panel, size = scratch[0], scratch[1], len(lengths)
    result, is_pivot = np.empty((len(starts) - 1, size)), np.zeros(size, np.bool_)
    for node in range(size):
        members, places, count = neighbours[node], np.full(size, size), 0
        for level in range(len(result)):
            for edge in range(np.uint64(starts[level]), np.uint64(starts[level + 1])):
                one, other = places[edges[edge, 0]], places[edges[edge, 1]]
                row, column = np.uint64(max(one, other)), np.uint64(min(one, other))
                if row < count and lengths[edges[edge, 0], edges[edge, 1]] < distances[row, column]:
                    distances[row, column] = lengths[edges[edge, 0], edges[edge, 1]]
                    is_pivot[row] = is_pivot[column] = True
            while levels[node, members[count]] <= level:
                new = members[count]
                for place in range(np.uint64(count)):
                    member = np.uint64(members[place])
                    panel[0, place] = lengths[new, member] if levels[new, member] <= level else np.inf
                _attach(distances, count, panel)
                places[new], is_pivot[count] = count, True
                count += 1
            relax(distances, count, np.flatnonzero(is_pivot), panel)
            for place in range(count):
                # `relax` leaves anything to the right of the diagonal, where `_attach` needs no path.
                store(distances, place, place + 1, splat(np.inf))
                is_pivot[place] = False
            result[level, node] = efficiency(distances, count)
    return result


@kernel(allocates=False)
def _attach(distances: np.ndarray, new: int, lengths: np.ndarray) -> None:
    """Fill the row `new` with paths that start on its edges to earlier nodes, which are in `lengths[0]`."""
    lanes = lane_count(distances)
    store(lengths, 0, new, splat(np.inf))
    distances[new, : new + lanes + 1] = np.inf
    for row in range(new):
        step, best = broadcast(lengths, 0, row), splat(np.inf)
        for column in range(0, row + 1, lanes):
            onward = load(distances, row, column)
            best = shorter(best, onward + load(lengths, 0, column))
            store(distances, new, column, shorter(load(distances, new, column), step + onward))
        lengths[1, row] = smallest(best)
    for row in range(np.uint64(new)):
        distances[new, row] = min(distances[new, row], lengths[1, row])
    distances[new, new] = 0
