"""What trainers are written with."""
