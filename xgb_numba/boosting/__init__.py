"""One round of boosting, over rows that may lie in one shard or in many."""
