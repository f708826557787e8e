"""From saved results to a corpus: clips of each speaker, and one label for each person."""
