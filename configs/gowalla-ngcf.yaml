format_version: 1
model: ngcf
model_digest: null
params:
  embedding_dim: 128
  l2: 0.0001
  dropout: 0.2
  lr: 0.01
  lr_halving: 400
  averaging: true
  epochs: 400
  patience: 30
  layers: 1
  edge_dropout: 0.0
  self_loops: false
  backend: bag
  batch_size: 8192
  sampling: pairs
  loss: softmax
  negatives: 512
  temperature: 0.08
  norm_power: 0.4
metric: recall@20
valid:
  recall@20: 0.19991336812362887
  ndcg@20: 0.11864242137026301
  precision@20: 0.02874427593160526
  hit@20: 0.4061252783262614
  map@20: 0.06650988263365565
  mrr@20: 0.14122558938229043
  coverage@20: 0.6968839218174276
trial: 4
best_epoch: 42
best_step: 3763
validate_every: 1
refit: true
seed: 0
threads: 1
device: cpu
precision: float32
data:
  location: data/gowalla
  k_core: 0
  split: random
  ratios:
  - 0.8
  - 0.1
  - 0.1
  split_seed: 0
synthetic: false
fingerprint: f4e8c89b8f6d0617
versions:
  graphtune: 0.1.0
  torch: 2.13.0+cpu
  numpy: 2.4.6
  pandas: 3.1.2
  ray: 2.61.0
  optuna: 5.1.0
