"""Collectives on MPI, for processes that `mpirun` or `srun` has started.

A process that was started alone is the only rank, and needs no MPI. Every rank makes the same calls
in the same order, on arrays or on nested lists, tuples and dicts of them. If ranks disagree on the
call, a shape or a dtype, or if one fails or exits, all the others raise.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import _core
from ._errors import ArgumentTypeError, message
from ._trees import leaves, leaves_like, with_leaves

__all__ = ["Communicator", "all_gather", "broadcast", "own_shards", "rank", "size", "sum_shards"]


class Communicator:
    """All the ranks, or those of a communicator of mpi4py, which all make this call."""

    def __init__(self, comm: Any = None) -> None:
        if comm is not None and not hasattr(comm, "py2f"):
            raise ArgumentTypeError(
                message(f"Communicator: {comm!r} is no communicator.", "pass one of mpi4py's.")
            )
        self._ranks = _core.world() if comm is None else _core.communicator(comm.py2f())

    def rank(self) -> int:
        """This process's number, from 0."""
        return int(self._ranks.rank())

    def size(self) -> int:
        """How many ranks there are."""
        return int(self._ranks.size())

    def bytes_sent(self) -> int:
        """How many bytes of arrays this rank has sent."""
        return int(self._ranks.bytes_sent())

    def own_shards(self, count: int) -> list[int]:
        """This rank's even share of `count` shards: neighbours, which add up before they leave."""
        return list(self._ranks.own_shards(count))

    def broadcast(self, tree: Any, root: int = 0) -> Any:
        """The root's arrays. The other ranks pass arrays of the same shapes and dtypes."""
        return with_leaves(tree, self._ranks.broadcast(leaves(tree), root))

    def all_gather(self, tree: Any) -> Any:
        """Each array of all the ranks, stacked along a new first axis."""
        return with_leaves(tree, self._ranks.all_gather(leaves(tree)))

    def sum_shards(self, shards: Mapping[int, Any], like: Any = None) -> Any:
        """The sum of all shards, which are numbered from 0 and held by one rank each.

        They are added in a binary tree over neighbouring numbers, so the bits do not depend on who
        holds which. A rank without shards gets one array or a list, or else the nesting of `like`.
        """
        if not isinstance(shards, Mapping):
            raise ArgumentTypeError(
                message("sum_shards: the shards are not a dict.", "pass {number: arrays}.")
            )
        model = next(iter(shards.values()), like)
        flat = {n: leaves_like("sum_shards: the shards", x, model) for n, x in shards.items()}
        sums = self._ranks.sum_shards(flat)
        if model is None:
            return sums[0] if len(sums) == 1 else sums
        return with_leaves(model, sums)


def rank() -> int:
    """This process's number among all the ranks."""
    return Communicator().rank()


def size() -> int:
    """How many ranks there are."""
    return Communicator().size()


def own_shards(count: int) -> list[int]:
    """`Communicator.own_shards` on all the ranks."""
    return Communicator().own_shards(count)


def broadcast(tree: Any, root: int = 0) -> Any:
    """`Communicator.broadcast` on all the ranks."""
    return Communicator().broadcast(tree, root)


def all_gather(tree: Any) -> Any:
    """`Communicator.all_gather` on all the ranks."""
    return Communicator().all_gather(tree)


def sum_shards(shards: Mapping[int, Any], like: Any = None) -> Any:
    """`Communicator.sum_shards` on all the ranks.

    >>> print(sb.distributed.sum_shards({n: sb.full(2, n) for n in sb.distributed.own_shards(4)}))
    [6 6]
    """
    return Communicator().sum_shards(shards, like)
