"""Minimisers with implicit gradients."""

from jgibbs.optimize.implicit import minimise

__all__ = ["minimise"]
