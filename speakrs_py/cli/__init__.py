"""The commands. They parse and print, and import the heavy libraries only once they run."""
