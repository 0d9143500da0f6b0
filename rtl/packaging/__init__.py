"""Descriptions of a built core for other people's tools."""
