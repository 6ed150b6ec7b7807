"""The one test of whether a fast path would skip a user's code."""

from __future__ import annotations


def overrides(part: object, base: type, *methods: str) -> bool:
    """Whether an instance or a class has replaced any of these methods of `base`."""
    for name in methods:  # as a plain loop, since every evaluation asks
        method = getattr(part, name)
        if getattr(method, "__func__", method) is not getattr(base, name):
            return True
    return False
