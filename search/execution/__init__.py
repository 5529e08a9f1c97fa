"""Step 3: running trials and other jobs on Ray."""
