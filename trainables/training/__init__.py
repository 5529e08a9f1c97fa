"""The train/validate loop, and the training of a winner for its test and for serving."""
