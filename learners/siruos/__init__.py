"""Learners for rare events in streams."""
