"""For OpenAI's own client."""

import json
from typing import Any

from ..host import Host, read
from ..tools import tools as catalog


class Tools(list[Any]):
    """For the `tools` of `client.chat.completions.create`."""

    def __init__(self, host: Host) -> None:
        self._named = {tool.name: tool for tool in catalog(host)}
        for name, tool in self._named.items():
            function = {
                "name": name,
                "description": tool.description,
                "parameters": tool.parameters,
            }
            self.append({"type": "function", "function": function})

    def answer(self, call: Any) -> Any:
        """Makes one of a reply's `tool_calls`, and gives the message that tells the model of it."""
        name = call.function.name
        try:
            args = read(call.function.arguments)
        except ValueError:
            args = None
        if name not in self._named:
            content = json.dumps({"error": f"there is no tool `{name}`"})
        elif not isinstance(args, dict):
            content = json.dumps({"error": "the arguments are not a JSON object"})
        else:
            content = self._named[name].call(args)
        return {"role": "tool", "tool_call_id": call.id, "content": content}


def tools(host: Host) -> Tools:
    return Tools(host)
