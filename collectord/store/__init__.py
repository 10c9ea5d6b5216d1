"""sweep.json, cursors, the journal and the lock: all written atomically."""
