format_version: 1
model: gcn
model_digest: null
params:
  embedding_dim: 512
  l2: 2.0255189009105022e-07
  dropout: 0.6003751863721056
  lr: 0.038634084735121886
  lr_halving: 0
  averaging: false
  epochs: 300
  patience: 50
  layers: 5
  edge_dropout: 0.0
  self_loops: true
  backend: bag
  masking: 0.3692827170073306
  idf: false
  propagation: linear
  row_norm: true
  hop_decay: 0.6018993007404841
  norm_power: 0.7255087753443232
  scale: 9.96152676824349
metric: auc
valid:
  auc: 0.9698699091560478
  ap: 0.9715755077322743
  hits@20: 0.8462998102466793
  mrr: 0.494043737590812
trial: 14
best_epoch: 51
best_step: 51
validate_every: 1
refit: false
seed: 0
threads: 1
device: cpu
precision: float32
data:
  location: cora
  k_core: 0
  split: random
  ratios:
  - 0.8
  - 0.1
  - 0.1
  split_seed: 0
synthetic: false
fingerprint: f1d7b483db37d893
versions:
  graphtune: 0.1.0
  torch: 2.13.0+cpu
  numpy: 2.4.6
  pandas: 3.1.2
  ray: 2.61.0
  optuna: 5.1.0
