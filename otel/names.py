"""Every name that leaves the process. The MCP conventions are in development, and may move."""

SERVICE = "lostreply"

TOOLS_CALL = "tools/call"
RUN_SPAN = "run"
CHANGE_SPAN = "state change"
TURN_SPAN = "user turn"
FINAL_SPAN = "final state"
VERDICT_SPAN = "verdict"

METHOD = "mcp.method.name"
PROTOCOL = "mcp.protocol.version"
SESSION = "mcp.session.id"
TOOL = "gen_ai.tool.name"
OPERATION = "gen_ai.operation.name"
EXECUTE_TOOL = "execute_tool"
ARGUMENTS = "gen_ai.tool.call.arguments"
RESULT = "gen_ai.tool.call.result"
REQUEST_ID = "jsonrpc.request.id"
TRANSPORT = "network.transport"
ERROR_TYPE = "error.type"
TOOL_ERROR = "tool_error"
STATUS_CODE = "rpc.response.status_code"

EVALUATION = "gen_ai.evaluation.result"
EVALUATION_NAME = "gen_ai.evaluation.name"
SCORE_VALUE = "gen_ai.evaluation.score.value"
SCORE_LABEL = "gen_ai.evaluation.score.label"
EXPLANATION = "gen_ai.evaluation.explanation"

RUN = "lostreply.run"
SCENARIO = "lostreply.scenario"
SEED = "lostreply.seed"
CONTROL = "lostreply.control"
LABEL = "lostreply.label."
END = "lostreply.end"
CALLS = "lostreply.calls"
CALL = "lostreply.call"
TURN = "lostreply.turn"
ANSWER = "lostreply.answer"
REPLY = "lostreply.reply"
BACKEND = "lostreply.backend"
WRITE = "lostreply.write"
REFUSED = "lostreply.refused"
EXECUTION = "lostreply.execution"
LATE = "lostreply.late"
FAULT = "lostreply.fault"
RULE = "lostreply.rule"
DETAILS = "lostreply.fault.details"
PROBLEM = "lostreply.problem"
FINDING = "lostreply.finding"
KIND = "lostreply.kind"
OWNER = "lostreply.owner"
MESSAGE = "lostreply.message"
COLLECTIONS = "lostreply.state.collections"
ADDED = "lostreply.state.rows_added"
REMOVED = "lostreply.state.rows_removed"
EDITED = "lostreply.state.values_edited"
EDITS = "lostreply.state.edits"
ROWS = "lostreply.state.rows"
CHANGES = "lostreply.state.changes"
OUTCOME = "lostreply.outcome"
CLAIM = "lostreply.claim"
STATE_OK = "lostreply.state_ok"
FINDINGS = "lostreply.findings"

SERVER_DURATION = "mcp.server.operation.duration"
CLIENT_DURATION = "mcp.client.operation.duration"
FAULTS = "lostreply.faults"

HELP = {
    SERVER_DURATION: "How long the agent waited for a call.",
    CLIENT_DURATION: "How long the backend took over an execution.",
    FAULTS: "Faults that fired.",
}
LABELS = {
    SERVER_DURATION: (METHOD, TOOL, ERROR_TYPE),
    CLIENT_DURATION: (METHOD, TOOL, ERROR_TYPE),
    FAULTS: (FAULT, TOOL),
}
BUCKETS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300)
OTHER = "_OTHER"
