"""What a descriptor can tell apart: scales, retrieval scores, resolution and robustness."""
