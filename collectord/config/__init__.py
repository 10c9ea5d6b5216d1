"""From TOML, or pycls's YAML, to validated settings."""
