"""An MCP server that speaks only the `new` revision, which has no `initialize`, or only an `old` one.

The tool `change` adds a tool. After `break`, the next listing fails. Each start adds a line to the
file `starts`. With `PROMPTS_AFTER`, it has a prompt, which it lists only once that file exists.
`MORE_PROMPTS` adds that many prompts, each of 2 MB.
"""

import json
import os
import sys
import time

is_new = sys.argv[1] == "new"
tools = ["change", "break"]
about = {"capabilities": {"tools": {"listChanged": True}}, "instructions": "Change things gently."}
prompts = ["greet"] + [f"long{number}" for number in range(int(os.environ.get("MORE_PROMPTS", 0)))]
subscription = None
is_broken = False


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(request, **result):
    send(id=request["id"], result={"resultType": "complete", **result} if is_new else result)


with open("starts", "a") as starts:
    starts.write("started\n")
if "PROMPTS_AFTER" in os.environ:
    about["capabilities"]["prompts"] = {}
while not os.path.exists(os.environ.get("START_AFTER", ".")):
    time.sleep(0.02)
for request in map(json.loads, sys.stdin):
    method, params = request["method"], request.get("params", {})
    if method == "server/discover" and is_new:
        answer(request, supportedVersions=["2026-07-28"], ttlMs=0, cacheScope="private", **about)
    elif method == "initialize" and not is_new and params["protocolVersion"] < "2026":
        answer(request, protocolVersion=params["protocolVersion"], serverInfo={"name": "old", "version": "1"}, **about)
    elif method == "initialize":
        send(id=request["id"], error={"code": -32601, "message": "no such method"})
    elif method == "prompts/list":
        while not os.path.exists(os.environ["PROMPTS_AFTER"]):
            time.sleep(0.02)
        answer(request, prompts=[{"name": name} for name in prompts])
    elif method == "prompts/get":
        text = "Hello." if params["name"] == "greet" else "x" * 2_000_000
        answer(request, messages=[{"role": "user", "content": {"type": "text", "text": text}}])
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
