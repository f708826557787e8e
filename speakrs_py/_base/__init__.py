"""Threads, files, caches and child processes, for the rest of the package."""
