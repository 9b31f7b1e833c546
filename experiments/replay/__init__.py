"""Makes a stored run's calls again on a fresh backend, and compares. It never writes to the run."""
