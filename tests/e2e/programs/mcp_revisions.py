"""An MCP server that speaks only the `new` revision, which has no `initialize`, or only an `old` one.

The tool `change` adds a tool. After `break`, the next listing fails.
"""

import json
import os
import sys
import time

is_new = sys.argv[1] == "new"
tools = ["change", "break"]
about = {"capabilities": {"tools": {"listChanged": True}}, "instructions": "Change things gently."}
subscription = None
is_broken = False


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(request, **result):
    send(id=request["id"], result={"resultType": "complete", **result} if is_new else result)


while not os.path.exists(os.environ.get("START_AFTER", ".")):
    time.sleep(0.02)
for request in map(json.loads, sys.stdin):
    method, params = request["method"], request.get("params", {})
    if method == "server/discover" and is_new:
        answer(request, supportedVersions=["2026-07-28"], ttlMs=0, cacheScope="private", **about)
    elif method == "initialize" and not is_new and params["protocolVersion"] < "2026":
        answer(request, protocolVersion=params["protocolVersion"], serverInfo={"name": "old", "version": "1"}, **about)
    elif method == "subscriptions/listen" and is_new:
        subscription = {"_meta": {"io.modelcontextprotocol/subscriptionId": request["id"]}}
        send(method="notifications/subscriptions/acknowledged", params={"notifications": params["notifications"], **subscription})
    elif method == "tools/list" and is_broken:
        is_broken = False
        send(id=request["id"], error={"code": -32603, "message": "out of order"})
        open("failed", "w").close()
    elif method == "tools/list":
        answer(request, tools=[{"name": name, "inputSchema": {"type": "object"}} for name in tools])
    elif method == "tools/call" and is_new and params.get("requestState") != "halfway":
        answer(request, resultType="input_required", requestState="halfway")
    elif method == "tools/call":
        is_broken = params["name"] == "break"
        tools += [] if is_broken else ["added"]
        if subscription or not is_new:
            send(method="notifications/tools/list_changed", params=subscription or {})
        answer(request, content=[{"type": "text", "text": "Done."}], structuredContent={"tools": len(tools)})
    elif "id" in request:
        sys.exit(f"unexpected: {method}")
