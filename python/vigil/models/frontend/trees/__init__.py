"""Turns the trees of every file format into those of the IR."""
