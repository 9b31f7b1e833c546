"""Tests a scenario itself: its oracle must pass, and every wrong variant of it must fail."""
