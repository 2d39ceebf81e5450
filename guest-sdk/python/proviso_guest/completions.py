"""Plays OpenAI's Chat Completions to a library, and asks the host's model."""

import json
import time
from itertools import count
from typing import Any, NoReturn

from .host import Host, HostError

_ADVICE = "Use `client.chat.completions`: `api` under [model] chooses what the endpoint is sent."

_numbers = count(1)


def answer(host: Host, method: str, url: str, body: bytes) -> tuple[int, str, bytes]:
    """A status, a media type and a body, for a POST to `…/chat/completions` at any address."""
    address = url.partition("?")[0]
    if method != "POST" or not address.endswith("/chat/completions"):
        is_model = address.endswith(("/responses", "/messages"))
        raise ConnectionError(
            f"cannot {method} {address}: an agent has no network, and only a POST to "
            "/chat/completions is handed to the host's model. "
            + (_ADVICE if is_model else "Declare a query or an action.")
        )
    asked = json.loads(body)
    try:
        return _respond(asked, host.chat(_chat(asked)))
    except HostError as error:
        # The host has retried already, and no library retries a 400.
        code = "context_length_exceeded" if error.code == "too_long" else error.code
        refusal = {"message": str(error), "type": "invalid_request_error", "code": code}
        return 400, "application/json", json.dumps({"error": refusal}).encode()


def _chat(asked: dict[str, Any]) -> dict[str, object]:
    """The parts of a request that are passed on. The manifest chooses the rest."""
    if (asked.get("n") or 1) != 1:
        _refuse("more than one choice")
    choice, stop = asked.get("tool_choice"), asked.get("stop") or []
    if isinstance(choice, dict):
        choice = {"name": (choice.get("function") or _refuse("such a `tool_choice`"))["name"]}
    form = asked.get("response_format") or {}
    any_object = {"schema": {"type": "object"}} if form.get("type") == "json_object" else {}
    described = form.get("json_schema") or any_object
    return {
        "messages": [_message(message) for message in asked["messages"]],
        "tools": [_tool(tool) for tool in asked.get("tools") or []],
        "tool_choice": choice,
        "schema": described.get("schema"),
        "strict": bool(described.get("strict")),
        "max_tokens": asked.get("max_completion_tokens") or asked.get("max_tokens"),
        "temperature": asked.get("temperature"),
        "top_p": asked.get("top_p"),
        "stop": [stop] if isinstance(stop, str) else stop,
    }


def _tool(tool: dict[str, Any]) -> dict[str, object]:
    function = tool.get("function") or _refuse(f"a tool of the type `{tool.get('type')}`")
    return {
        "name": function["name"],
        "description": function.get("description") or "",
        "parameters": function.get("parameters") or {},
    }


def _message(message: dict[str, Any]) -> dict[str, object]:
    content, calls = message.get("content"), message.get("tool_calls") or []
    if isinstance(content, list):
        content = "\n".join(
            part["text"] if "text" in part else _refuse(f"content of the type `{part.get('type')}`")
            for part in content
        )
    return {
        "role": "system" if message["role"] == "developer" else message["role"],
        "content": content,
        "tool_calls": [{"id": call["id"], **call["function"]} for call in calls],
        "tool_call_id": message.get("tool_call_id"),
    }


def _refuse(what: str) -> NoReturn:
    raise HostError("schema", f"the host's model takes text and function tools, and not {what}")


def _respond(asked: dict[str, Any], reply: dict[str, Any]) -> tuple[int, str, bytes]:
    """A stream has the whole reply in its first chunk, since the host gives no half of one."""
    head = {
        "id": f"chatcmpl-{next(_numbers)}",
        "created": int(time.time()),
        "model": asked.get("model"),
    }
    said = {"role": "assistant", "content": reply["content"]}
    for index, call in enumerate(reply["tool_calls"]):
        function = {"name": call["name"], "arguments": call["arguments"]}
        place = {"index": index} if asked.get("stream") else {}
        said.setdefault("tool_calls", []).append(
            {**place, "id": call["id"], "type": "function", "function": function}
        )
    sent, written = reply["usage"]["input"], reply["usage"]["output"]
    usage = {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written}
    end = {"index": 0, "finish_reason": reply["finish_reason"]}
    if not asked.get("stream"):
        whole = {
            **head,
            "object": "chat.completion",
            "choices": [{**end, "message": said}],
            "usage": usage,
        }
        return 200, "application/json", json.dumps(whole).encode()

    chunks: list[dict[str, object]] = [
        {"choices": [{"index": 0, "delta": said, "finish_reason": None}]},
        {"choices": [{**end, "delta": {}}]},
    ]
    if (asked.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    events = [json.dumps({**head, "object": "chat.completion.chunk", **chunk}) for chunk in chunks]
    return (
        200,
        "text/event-stream",
        "".join(f"data: {data}\n\n" for data in [*events, "[DONE]"]).encode(),
    )
