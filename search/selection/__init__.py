"""Step 4: choosing the winner among the best trials, and testing it."""
