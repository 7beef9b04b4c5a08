"""Finds the catalogue's causes before they strike: a probe gathers facts, and checks judge them."""
