"""Reads a site that has no recipe yet, or whose recipe may be out of date."""
