"""What unlabeled data do to generalization."""
