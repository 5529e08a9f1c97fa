"""Step 2: which trial runs next, and which stops."""
