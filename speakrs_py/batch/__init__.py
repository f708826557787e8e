"""Many recordings in one run: finding them, writing their results, and resuming."""
