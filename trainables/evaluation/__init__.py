"""Metrics, and ranking to compute them."""
