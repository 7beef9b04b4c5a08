"""Carries plans out: gathers their facts, starts their scripts and follows them."""
