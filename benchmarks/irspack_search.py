"""irspack's own tuning, on a split that `tuning.py` saved. Runs in irspack's environment.

Its iALS, RP3beta and item neighbours each get a third of the time. The one that validates best is
refitted on train and validation, and tested.
"""

import json
import sys
import time

import irspack
import numpy as np
import optuna
from scipy.sparse import csr_matrix

started, (file, seconds) = time.perf_counter(), sys.argv[1:]
optuna.logging.set_verbosity(optuna.logging.WARNING)
arrays = np.load(file)
train, valid, test = (
    csr_matrix((np.ones(len(arrays[part])), arrays[part].T), tuple(arrays["shape"]))
    for part in ("train", "valid", "test")
)


def evaluator(held: csr_matrix) -> irspack.Evaluator:
    return irspack.Evaluator(held, cutoff=20, target_metric="recall")


found = []
for kind in irspack.IALSRecommender, irspack.RP3betaRecommender, irspack.CosineKNNRecommender:
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=0), pruner=optuna.pruners.MedianPruner(10)
    )
    params, _ = kind.tune(train, evaluator(valid), study, 10**6, timeout=int(seconds) // 3)
    found.append((study.best_value, kind, params, len(study.trials)))
_, kind, params, _ = min(found, key=lambda one: one[0])  # irspack minimises the negated score
recall = evaluator(test).get_score(kind(train + valid, **params).learn())["recall"]
result = {"model": kind.__name__, "trials": sum(one[3] for one in found), "recall@20": recall}
print()  # ends the line of irspack's progress bar
print(json.dumps(result | {"seconds": time.perf_counter() - started}))
