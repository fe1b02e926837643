"""A worker: it runs the trials that the driver gives it, and stores nothing itself."""
