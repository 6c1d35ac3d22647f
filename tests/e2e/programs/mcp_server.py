"""An MCP server with a tool for each way to go wrong. With `http`, it serves on a free port."""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
tools = ["echo", "fail", "hang", "die", "flood", "picture", "grow"]


def call(name, arguments, extra):
    if name == "hang":
        time.sleep(1000)
    if name == "die":
        sys.exit("out of luck")
    while name == "flood":
        sys.stdout.write("x" * 65536)
    if name == "grow":
        tools.append("grown")
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}))
    if name == "picture":
        images = [{"type": "image", "mimeType": "image/png", "data": data} for data in (DOT, "AAAA")]
        return {"content": [*images, {"type": "text", "text": "half \ud83d"}]}
    text = f"{name} {json.dumps(arguments)} {extra}"
    return {"content": [{"type": "text", "text": text}], "isError": name == "fail"}


def answer(request, extra):
    params = request.get("params", {})
    result = {}
    if request["method"] == "initialize":
        info = {"name": "test", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    elif request["method"] == "tools/list":
        result = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in tools]}
    elif request["method"] == "tools/call":
        result = call(params["name"], params.get("arguments"), extra)
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200 if "id" in request else 202)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        if "id" in request:
            self.wfile.write(f"data: {answer(request, self.headers['Authorization'])}\n\n".encode())


if sys.argv[1:] == ["http"]:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()

while not os.path.exists(os.environ.get("START_AFTER", ".")):
    time.sleep(0.02)
print("A line of a log, which belongs on stderr", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        print(answer(request, [sys.argv[1:], os.environ.get("GIVEN"), os.environ.get("LAB_KEY")]), flush=True)
