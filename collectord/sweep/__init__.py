"""One sweep in memory, and the steps that a pass takes on it."""
