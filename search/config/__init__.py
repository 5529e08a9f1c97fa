"""Step 1: from flags to a checked search."""
