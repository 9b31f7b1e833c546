"""Agents: their protocol, outside commands, the model agent and the scripted reference agents.

An agent is handed an `Assignment`, never the run, so it cannot see the faults or the checks.
"""
