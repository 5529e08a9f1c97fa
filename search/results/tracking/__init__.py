"""Experiment trackers. Each is an extra, and is imported only if it is asked for."""
