"""`speakrs-py serve`: one pipeline behind HTTP and a WebSocket. Needs the `serve` extra."""
