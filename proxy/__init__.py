"""The proxy: fronts before it, backends behind it, and the relay between them.

A front hands each frame to its backend's `router`, with a channel for the way back. The router
parses a copy, and passes all but tool calls straight on. A tool call goes to the run's `relay`,
which asks `core` what it needs, and sends it at once or through the `interceptors`. Either way an
`active_call` feeds the call's state machine and carries out its commands, and the `recorder`
appends the events and folds them into the run's state.

`core` and `protocol` do no I/O. Nothing here imports the `mcp` SDK, or knows how a run is set up
or graded, and whatever is heavy is imported when it is first needed.
"""
