format_version: 1
model: itemknn
model_digest: null
params:
  neighbours: 100
  asymmetry: 0.5
metric: recall@20
valid:
  recall@20: 0.6465053763440861
  ndcg@20: 0.3612718350433532
  precision@20: 0.07580645161290321
  hit@20: 0.8225806451612904
  map@20: 0.22289803807137523
  mrr@20: 0.32794400018071745
  coverage@20: 0.4405594405594406
trial: 0
best_epoch: 1
best_step: 1
validate_every: 1
refit: false
seed: 0
threads: 1
device: cpu
precision: float32
data:
  location: /tmp/format-1/ratings.csv
  features: null
  columns: null
  header: null
  layout: null
  separator: null
  encoding: null
  sheet: null
  date_order: null
  min_rating: null
  k_core: 0
  split: random
  ratios:
  - 0.8
  - 0.1
  - 0.1
  split_seed: 0
synthetic: false
fingerprint: f923fa72e33347cb
versions:
  graphtune: 0.1.0
  torch: 2.13.0+cpu
  numpy: 2.4.6
  pandas: 3.1.2
  ray: 2.61.0
  optuna: 5.1.0
