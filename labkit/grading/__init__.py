"""Submissions in, a gradebook out. docs/instructors.md describes the commands; nothing here is public."""
