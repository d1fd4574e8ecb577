"""Minimisers with implicit gradients."""

from jgibbs.optimize.implicit import minimise, minimise_quickly

__all__ = ["minimise", "minimise_quickly"]
