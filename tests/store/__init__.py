"""Tests of memstore.py, a topic a file."""
