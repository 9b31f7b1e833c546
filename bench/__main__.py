"""`make bench`: the relay's rows, and then those for a large state."""

import sys

from bench import relay, state

relay.ROWS.update(state.ROWS)
sys.exit(relay.main())
