format_version: 1
model: gcn
model_digest: null
params:
  embedding_dim: 512
  l2: 1.5078109471484703e-08
  dropout: 0.716259402593753
  lr: 0.030683838038169195
  lr_halving: 0
  adam_beta1: 0.9
  averaging: false
  epochs: 300
  patience: 50
  layers: 4
  edge_dropout: 0.0
  self_loops: true
  backend: bag
  masking: 0.45606332818742
  idf: true
  propagation: linear
  row_norm: true
  hop_decay: 0.5390617755567884
  norm_power: 0.481887882806306
  scale: 10.049843372359982
metric: auc
valid:
  auc: 0.9678139481292913
  ap: 0.9693449796700273
  hits@20: 0.793168880455408
  mrr: 0.48444828760017195
trial: 12
best_epoch: 91
best_step: 91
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
