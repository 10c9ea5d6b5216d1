"""Asking Slurm, submitting and cancelling."""
