"""Carrying retention out: planning against the real disk, verifying, removing and restoring."""
