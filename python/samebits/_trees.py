"""Nested lists, tuples and dicts, whose leaves are anything else but None."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from ._errors import ArgumentError, message

_MAX_DEPTH = 100


def _keys(tree: Any) -> Sequence[Any] | None:
    """None for a leaf. Sorted, so that no bit depends on the order in which a dict was filled."""
    if isinstance(tree, dict):
        return sorted(tree, key=repr)
    if isinstance(tree, (list, tuple)):
        return range(len(tree))
    return () if tree is None else None


def paths(tree: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each leaf, after the keys that lead to it."""
    if len(path) > _MAX_DEPTH:
        raise ArgumentError(
            message(
                f"lists, tuples and dicts are nested more than {_MAX_DEPTH} deep, or contain "
                "themselves.",
                "pass a flatter structure.",
            )
        )
    keys = _keys(tree)
    if keys is None:
        yield path, tree
    for key in keys or ():
        yield from paths(tree[key], (*path, key))


def leaves(tree: Any) -> list[Any]:
    return [leaf for _, leaf in paths(tree)]


def with_leaves(tree: Any, values: Sequence[Any] | Iterator[Any]) -> Any:
    """The same containers around other leaves."""
    remaining = iter(values)
    keys = _keys(tree)
    if keys is None:
        return next(remaining)
    if tree is None:
        return None
    items = [with_leaves(tree[key], remaining) for key in keys]
    if isinstance(tree, dict):
        image = copy.copy(tree)
        image.update(zip(keys, items, strict=True))
        return image
    return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)


def leaves_like(what: str, tree: Any, model: Any, *, spreads: bool = False) -> list[Any]:
    """What `tree` has at each leaf of `model`. None stands for a whole subtree, and if it
    `spreads`, so does any leaf."""
    own, wanted = _keys(tree), _keys(model)
    if tree is None or (own is None and (spreads or wanted is None)):
        return [tree] * len(leaves(model))
    if own is None or wanted is None or list(own) != list(wanted):
        raise ArgumentError(
            message(
                f"{what} have {_outline(tree)} where {_outline(model)} is expected.",
                "give them the same lists, tuples and dicts.",
            )
        )
    return [
        leaf for key in own for leaf in leaves_like(what, tree[key], model[key], spreads=spreads)
    ]


def _outline(tree: Any) -> str:
    if isinstance(tree, dict):
        return f"a dict with the keys {_keys(tree)}"
    if isinstance(tree, (list, tuple)):
        return f"a sequence of {len(tree)}"
    return "None" if tree is None else "one value"
