"""Container definitions: the base images, the choice among them, and the text. No I/O."""
