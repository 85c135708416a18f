"""How fast is this machine? Measurements, and the fits that turn them into settings."""
