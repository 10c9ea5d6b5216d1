"""One file per log format: bytes in, records out, and no I/O."""
