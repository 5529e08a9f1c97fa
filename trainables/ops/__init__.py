"""Tensor operations that models share."""
