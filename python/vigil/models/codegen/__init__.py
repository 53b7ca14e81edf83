"""Writes the C++ of a placed model."""
