"""pyannote's community-1 method. `method` is the way in."""
