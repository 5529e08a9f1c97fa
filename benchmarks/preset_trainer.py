"""Trains a preset with any commit's code, for `presets.py`.

Each line of standard input is a number of steps. It trains up to there, saves the users' and the
items' vectors, and answers with its CPU seconds of building and training so far.
"""

import sys
import time
from pathlib import Path

import numpy as np

tree, data_file, vectors_file, model, preset, seed = sys.argv[1:]
sys.path.insert(0, tree)

from trainables import runtime  # noqa: E402
from trainables.models import find_model  # noqa: E402

declared = find_model(model).Params
if Path(tree, "trainables/training").exists():
    from trainables.data.dataset import HeldOut, Interactions
    from trainables.training.trainer import Recipe, Trainer
else:  # release 0.1.0
    from trainables.data.parts import HeldOut, Interactions
    from trainables.trainer import Recipe, Trainer
params = (declared.starts if hasattr(declared, "starts") else declared.presets)[int(preset)]

runtime.configure(1)
arrays = np.load(data_file)
users, items = arrays["shape"].tolist()
data = Interactions(users=users, items=items, train=arrays["train"], valid=HeldOut())
started = time.process_time()
trainer = Trainer(Recipe(model=model, params=params, metric="recall@20", seed=int(seed)), data)
seconds = time.process_time() - started
for line in sys.stdin:
    started = time.process_time()
    trainer.train(int(line))
    seconds += time.process_time() - started
    scorer = trainer.model.scorer()
    np.savez(vectors_file, scorer.users.numpy(), scorer.items.numpy())
    print(seconds, flush=True)
