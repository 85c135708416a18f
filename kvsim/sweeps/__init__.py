"""How do these set-ups compare? Many replays from one config, on many cores or machines."""
