"""The segment method on a stream. Each new second is a beat, which makes one more second final."""
