"""Builds one contender, then times what standard input asks for: lines of `STEPS VALIDATIONS`."""

import importlib
import json
import os
import sys
import time

import numpy as np
import torch

from benchmarks import peak_memory

name, model, file, params, device = sys.argv[1:]
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)  # the peers print as they go
torch.set_num_threads(1)
module = importlib.import_module(f"benchmarks.contenders.{name}")
step, validate = module.build(model, dict(np.load(file)), json.loads(params), device)
for line in sys.stdin:
    steps, validations = map(int, line.split())
    started = time.perf_counter()
    for index in range(max(steps, validations)):
        if index < steps:
            step()
        if index < validations:
            validate()
    if device == "cuda":
        torch.cuda.synchronize()
    seconds = time.perf_counter() - started
    print(json.dumps([seconds, peak_memory()]), file=answers, flush=True)
