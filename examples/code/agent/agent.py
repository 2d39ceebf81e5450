"""The model writes a program, and this runs it. Like the agent, it can only read and propose."""

import contextlib
import io
import json
import re
import traceback
from collections.abc import Callable
from decimal import Decimal

from proviso_guest import Host, Request, Tool, tools

PROMPT = """Answer with one Python program in a ```python block. What it prints goes to the user.
It may use the standard library, `Decimal` and these functions, which take keyword arguments.
Amounts are strings. An action gives {"outcome": "applied"}, or another outcome and a `reason`.
"""
BLOCK = re.compile(r"```(?:python)?\n(.*?)```", re.DOTALL)


def run(host: Host, request: Request) -> str:
    offered = tools(host)
    manual = [f"{tool.name}: {tool.description} {json.dumps(tool.parameters)}" for tool in offered]
    names = {"Decimal": Decimal, **{tool.name: function(tool) for tool in offered}}
    messages = [
        {"role": "system", "content": PROMPT + "\n".join(manual)},
        {"role": "user", "content": request.input},
    ]
    # The host ends this, at `model.calls`.
    while True:
        reply = host.chat({"messages": messages})["content"]
        block, printed = BLOCK.search(reply), io.StringIO()
        if block is None:
            return str(reply)
        try:
            with contextlib.redirect_stdout(printed):
                exec(compile(block[1], "program", "exec"), names)
            return printed.getvalue().strip()
        except Exception:  # noqa: BLE001 - every error is the model's to mend
            told = f"{printed.getvalue()}{traceback.format_exc(limit=-1)}"
            messages.append({"role": "assistant", "content": reply})
            messages.append({"role": "user", "content": f"{told}What it applied stays applied."})


def function(tool: Tool) -> Callable[..., object]:
    return lambda **args: tool.use(args)
