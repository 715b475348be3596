"""Known models: sparse MDPs, policies, sampling and dynamic programming."""
