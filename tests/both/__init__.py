"""Tests that hold for both programs, or compare them."""
