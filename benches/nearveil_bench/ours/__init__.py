"""Drives nearveil, as a server and as a library."""
