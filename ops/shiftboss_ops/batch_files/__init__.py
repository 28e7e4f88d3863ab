"""Files of jobs: reading and checking them, sending them as a batch, and writing the results."""
