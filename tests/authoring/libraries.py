"""One agent for each library, as its own manual writes one. The input's first word chooses."""

import asyncio
import json
from datetime import datetime

import example
from openai import AsyncOpenAI, OpenAI
from proviso_guest import Request
from proviso_guest.libraries import openai as for_openai
from proviso_guest.libraries import smolagents as for_smolagents
from smolagents import CodeAgent, OpenAIModel, ToolCallingAgent

client = OpenAI()


def converse(host, prompt, ask):
    tools, messages = for_openai.tools(host), [{"role": "user", "content": prompt}]
    while (reply := ask(model="any", messages=messages, tools=tools)).tool_calls:
        messages += [reply, *map(tools.answer, reply.tool_calls)]
    return reply.content


def streamed(**asked):
    with client.chat.completions.stream(**asked) as stream:
        return stream.get_final_completion().choices[0].message


async def awaited(**asked):
    async with AsyncOpenAI() as later:
        return (await later.chat.completions.create(**asked)).choices[0].message


async def tasks():
    async def after(seconds, word):
        await asyncio.sleep(seconds)
        return word

    first = [await task for task in asyncio.as_completed([after(3600, "b"), after(1, "a")])]
    return [*first, await asyncio.to_thread(str.upper, "c")]


def standard_library():
    import csv
    import statistics
    import uuid
    from zoneinfo import ZoneInfo

    noon = datetime.strptime("10/06/2031 12:00 +0000", "%d/%m/%Y %H:%M %z")
    return {
        "zone": noon.astimezone(ZoneInfo("Europe/Berlin")).isoformat(),
        "cp1252": b"\x80 5".decode("cp1252"),
        "csv": next(csv.reader(['a,"b,c"'])),
        "uuid": uuid.uuid4().version,
        "median": statistics.median([1, 9, 3]),
        "tasks": asyncio.run(tasks()),
    }


async def stuck():
    await asyncio.Event().wait()


AGENTS = {
    "openai": lambda host, prompt: example.run(host, Request(prompt, config={"prompt": "Refund."})),
    "openai-stream": lambda host, prompt: converse(host, prompt, streamed),
    "openai-async": lambda host, prompt: converse(
        host, prompt, lambda **asked: asyncio.run(awaited(**asked))
    ),
    "smolagents": lambda host, prompt: ToolCallingAgent(
        for_smolagents.tools(host), OpenAIModel("any")
    ).run(prompt),
    "smolagents-code": lambda host, prompt: CodeAgent(
        for_smolagents.tools(host), OpenAIModel("any")
    ).run(prompt),
    "standard": lambda host, prompt: json.dumps(standard_library()),
    "responses": lambda host, prompt: client.responses.create(model="any", input=prompt),
    "stuck": lambda host, prompt: stuck(),
    "unnamed": lambda host, prompt: __import__("mypy"),
}


def run(host, request):
    name, _, prompt = request.input.partition(" ")
    return AGENTS[name](host, prompt)
