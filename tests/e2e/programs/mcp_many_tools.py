"""An MCP server with as many wordy tools as its argument says. Each returns its name and arguments."""

import itertools
import json
import sys

VERBS = ["list", "get", "create", "update", "delete", "search", "archive", "restore", "export", "watch"]
OWNERS = ["repository", "organization", "pull_request", "deployment", "workflow_run"]
THINGS = ["review_comments", "access_policies", "webhook_deliveries", "audit_entries", "labels"]


def tool(thing, owner, verb):
    words = f"{verb} the {thing} of one {owner}".replace("_", " ")
    fields = {name: {"type": "string", "description": f"The {name} by which to {words}."}
              for name in ["owner", "project", "cursor", "since", "until", "order"]}
    return {"name": f"{verb}_{owner}_{thing}",
            "description": f"Use this to {words}. " + "Results come in pages, newest first. " * 10,
            "inputSchema": {"type": "object", "properties": fields, "required": ["owner"]}}


tools = [tool(*parts) for parts in itertools.product(THINGS, OWNERS, VERBS)][:int(sys.argv[1])]
for request in map(json.loads, sys.stdin):
    params = request.get("params", {})
    start = int(params.get("cursor", 0))
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "many", "version": "1"},
                       "instructions": "Read before you write. " * 150 + "That is all."},
        "tools/list": {"tools": tools[start:start + 100],
                       **({"nextCursor": str(start + 100)} if tools[start + 100:] else {})},
        "tools/call": {"content": [{"type": "text", "text": f"{params.get('name')} {params.get('arguments')}"}]},
    }
    if "id" in request:
        method = request["method"]
        answer = {"result": results[method]} if method in results else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
