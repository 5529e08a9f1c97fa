"""All that one training needs. Nothing here imports Ray, Optuna or `search`."""
