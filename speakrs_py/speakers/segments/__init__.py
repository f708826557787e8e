"""The segment method: each second is embedded once, and the two networks correct each other."""
