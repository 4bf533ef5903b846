"""Every route and command, in every kind and mode, beside what its job should cost."""
