"""Is a checkpoint whole, what is in it, and the only code that removes one."""
