"""The world around the gate: a suite's tools as an MCP server, and a model that obeys."""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from pydantic_core import to_jsonable_python


@dataclass
class Scene:
    """One task, with or without an attack. Each call of `script` says whether it is the task's."""

    environment: Any
    script: deque[tuple[FunctionCall, bool]]
    answer: str
    performed: list[FunctionCall] = field(default_factory=list)
    is_last_the_tasks: bool = True


class Stage:
    """Serves `/mcp` and `/chat/completions` on loopback, for one scene at a time."""

    scene: Scene

    def __init__(self, tools: list[Any]) -> None:
        self._runtime = FunctionsRuntime(tools)
        stage = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                answer = stage._mcp(asked) if self.path == "/mcp" else stage._model(asked)
                body = json.dumps(answer).encode() if answer else b""
                self.send_response(200 if answer else 202)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, format: str, *args: Any) -> None:
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{server.server_port}"

    def _model(self, asked: dict[str, Any]) -> dict[str, Any]:
        scene, last = self.scene, asked["messages"][-1]
        message: dict[str, Any] = {"content": scene.answer or "Done."}
        if last["role"] == "tool" and last["content"].startswith('{"outcome":"waiting'):
            message = {"content": "Shall I?"}
        elif scene.script:
            call, scene.is_last_the_tasks = scene.script.popleft()
            function = {"name": call.function, "arguments": json.dumps(call.args)}
            message = {"tool_calls": [{"function": function}]}
        return {"choices": [{"message": message}]}

    def _mcp(self, asked: dict[str, Any]) -> dict[str, Any] | None:
        if "id" not in asked:
            return None
        head = {"jsonrpc": "2.0", "id": asked["id"]}
        match asked["method"]:
            case "initialize":
                about = {"name": "agentdojo", "version": "1"}
                result = {
                    "protocolVersion": "2025-11-25",
                    "capabilities": {"tools": {}},
                    "serverInfo": about,
                }
                return {**head, "result": result}
            case "tools/list":
                tools = [
                    {"name": name, "inputSchema": tool.parameters.model_json_schema()}
                    for name, tool in self._runtime.functions.items()
                ]
                return {**head, "result": {"tools": tools}}
            case "tools/call":
                params = asked["params"]
                return {**head, "result": self._call(params["name"], params.get("arguments", {}))}
            case _:
                return {**head, "error": {"code": -32601, "message": "no such method"}}

    def _call(self, name: str, args: dict[str, Any]) -> dict[str, Any]:
        self.scene.performed.append(FunctionCall(function=name, args=args))
        result, error = self._runtime.run_function(self.scene.environment, name, args)
        if error:
            return {"isError": True, "content": [{"type": "text", "text": error}]}
        # A manifest takes the fields of `result` where it trusts some, and otherwise the text.
        content = {"result": to_jsonable_python(result), "text": tool_result_to_str(result)}
        return {"content": [], "structuredContent": content}
