"""Holds the image's health check at the path that deployments name."""
