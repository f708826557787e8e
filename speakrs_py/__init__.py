"""Fast speaker diarization: a recording goes in, who spoke when comes out."""
