format_version: 1
model: blend
model_digest: null
params:
  members:
  - model: filter
    weight: 0.174
    epochs: 1.0
    params:
      order: 8
      flatness: 2.436637297195049
      power: 0.29791060088431054
      rank: 601
      low_weight: 0.3713006428387695
      low_power: 0.4292161021835721
  - model: lightgcn
    weight: 0.784
    epochs: 9.0
    params:
      embedding_dim: 128
      l2: 1.0e-05
      dropout: 0.0
      lr: 0.05
      lr_halving: 400
      averaging: true
      epochs: 1000
      patience: 100
      layers: 3
      edge_dropout: 0.0
      self_loops: false
      backend: bag
      batch_size: 32768
      sampling: pairs
      loss: softmax
      negatives: 2048
      temperature: 0.1
      norm_power: 0.4
      receiver_power: 0.6
      sender_power: 0.3
      own_weight: 0.2
  - model: itemknn
    weight: 0.0425
    epochs: 1.0
    params:
      neighbours: 16
      asymmetry: 0.12059604221080095
metric: recall@20
valid:
  recall@20: 0.22317486840416076
  ndcg@20: 0.13331754062480086
  precision@20: 0.03202957610385245
  hit@20: 0.44112086711759024
  map@20: 0.07566216536746827
  mrr@20: 0.15729531273626027
  coverage@20: 0.5648715258290428
trial: null
best_epoch: 1
best_step: 207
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
