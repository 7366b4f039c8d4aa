"""Translating PTX into the engine's few instructions."""
