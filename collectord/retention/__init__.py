"""What may be removed, and why: no I/O and no clock."""
