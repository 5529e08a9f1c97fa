format_version: 1
model: filter
model_digest: null
params:
  order: 8
  flatness: 2.4
  power: 0.3
  rank: 512
  low_weight: 0.3
  low_power: 0.4
metric: recall@20
valid:
  recall@20: 0.4790229885057471
  ndcg@20: 0.25395456814792916
  precision@20: 0.05258620689655172
  hit@20: 0.6724137931034483
  map@20: 0.14391856598626376
  mrr@20: 0.23917244857914227
  coverage@20: 0.5793650793650794
trial: 1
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
  min_rating: 4.0
  k_core: 0
  split: random
  ratios:
  - 0.8
  - 0.1
  - 0.1
  split_seed: 1
synthetic: false
fingerprint: 981abb8de34ae43e
versions:
  graphtune: 0.1.0
  torch: 2.13.0+cpu
  numpy: 2.4.6
  pandas: 3.1.2
  ray: 2.61.0
  optuna: 5.1.0
