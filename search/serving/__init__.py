"""Recommending from an export."""
