"""Trials of agents, and what is built on them: campaigns, explore, audit and replay."""
