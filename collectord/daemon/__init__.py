"""When to make a pass: the watcher, the poller, signals and systemd."""
