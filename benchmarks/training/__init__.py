"""Rebuild the two shipped networks. Needs PyTorch, which the product never does."""
