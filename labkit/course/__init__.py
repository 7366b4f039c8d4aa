"""Exercises, their checks and hints, and the student's workspace."""
