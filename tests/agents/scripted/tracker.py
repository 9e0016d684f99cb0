"""An MCP server on stdio, with a tool for each way in which a call can end."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
TOOLS = [{"name": name, "description": name, "inputSchema": SCHEMA} for name in ("get-issue", "close_issue", "crash")]
RESULTS = {
    "tools/list": {"tools": TOOLS},
    "get-issue": {"content": [{"type": "text", "text": "Issue 7 is open."}]},
    "close_issue": {"content": [{"type": "text", "text": "No such issue."}], "isError": True},
}


def answer(request):
    parameters = request.get("params") or {}
    if request["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "tracker", "version": "1"}}
        return {"result": about | {"protocolVersion": parameters["protocolVersion"]}}
    if result := RESULTS.get(parameters.get("name", request["method"])):
        return {"result": result}
    return {"error": {"code": -32603 if "name" in parameters else -32601, "message": "Tracker is down."}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer(request)}), flush=True)
