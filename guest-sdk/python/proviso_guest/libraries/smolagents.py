"""For smolagents. Give its agents an `OpenAIModel`."""

# mypy: disable-error-code="import-not-found, import-untyped, misc, unused-ignore"

from typing import Any

import smolagents

from ..host import Host
from ..tools import Tool
from ..tools import tools as catalog


class _Tool(smolagents.Tool):
    output_type = "any"
    skip_forward_signature_validation = True

    def __init__(self, tool: Tool) -> None:
        required = tool.parameters.get("required", [])
        self.name, self.description, self._use = tool.name, tool.description, tool.use
        self.inputs = {
            name: {"description": "", **schema, **({} if name in required else {"nullable": True})}
            for name, schema in tool.parameters.get("properties", {}).items()
        }
        super().__init__()

    def forward(self, *ordered: object, **named: object) -> object:
        return self._use({**dict(zip(self.inputs, ordered, strict=False)), **named})


def tools(host: Host) -> list[Any]:
    """For `ToolCallingAgent` or `CodeAgent`."""
    return [_Tool(tool) for tool in catalog(host)]
