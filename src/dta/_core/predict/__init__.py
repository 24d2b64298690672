"""Labels, imputation and held-out scores."""
