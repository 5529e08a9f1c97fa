"""Times graphtune beside its peers: `python -m benchmarks --help`."""
