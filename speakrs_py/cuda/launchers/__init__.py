"""Each boundary's launches. A launcher uploads its weights once, then adds to any plan."""
