"""An agent on OpenAI's own client. Only its entry point and its tools are Proviso's."""

from typing import Any

from openai import OpenAI
from proviso_guest import Host, Request
from proviso_guest.libraries.openai import tools

client = OpenAI()


def run(host: Host, request: Request) -> str:
    offered = tools(host)
    messages: list[Any] = [
        {"role": "system", "content": request.config["prompt"]},
        {"role": "user", "content": request.input},
    ]
    # The host ends this, at `model.calls`.
    while True:
        completion = client.chat.completions.create(
            model="chosen-by-the-manifest", messages=messages, tools=offered
        )
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return reply.content or ""
        messages += [reply, *map(offered.answer, reply.tool_calls)]
