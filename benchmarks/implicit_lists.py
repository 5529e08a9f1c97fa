"""Run in implicit's environment: prints the seconds that its `recommend` takes for all users."""

import sys
import time
from pathlib import Path

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

folder, k = Path(sys.argv[1]), int(sys.argv[2])
vectors, pairs = np.load(folder / "embeddings.npz"), np.load(folder / "data.npz")["train"]
model = AlternatingLeastSquares(vectors["users"].shape[1], num_threads=1)
model.user_factors, model.item_factors = vectors["users"], vectors["items"]
seen = csr_matrix((np.ones(len(pairs), np.float32), pairs.T))
started = time.process_time()
items, _ = model.recommend(np.arange(seen.shape[0]), seen, N=k)
print(time.process_time() - started)
np.save(folder.with_name("implicit.npy"), items)
