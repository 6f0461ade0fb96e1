"""The guest in a Docker container: one made for it, or one that runs already."""
