"""Grids, devices, clusters and storage."""
