"""The disk, with nothing about training."""
