"""What can stand between a call and its backend. Each is `async (call, forward) -> outcome`."""
