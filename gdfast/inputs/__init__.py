"""Anything that a user holds, turned into checked rows."""
