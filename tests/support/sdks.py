"""One conversation in each dialect, through its official SDK: a question, a tool call, its result, and the answer.

Each function takes the server's root address, a key, the name to ask about, and whether to stream. The SDKs take
seconds to import, so each is imported where it is used.
"""

import json
from dataclasses import dataclass

from testkit.provider import Reply, ToolUse

SCHEMA = {"type": "object", "properties": {"who": {"type": "string"}}, "required": ["who"]}
LIMIT = 400


@dataclass
class Heard:
    """What the SDK made of the model's two replies."""

    arguments: dict
    text: str
    output_tokens: int


def look_up(request):
    """The model's side. It only ever repeats what it was sent."""
    last = request.turns[-1]
    if last.role == "tool":
        return Reply(f"I heard: {last.text}")
    who = last.text.removeprefix("Find ")
    return Reply(f"Looking for {who}", [ToolUse("find", {"who": who})], thinking=f"Who is {who}?")


def _room(arguments):
    return f"{arguments['who']} is in room 4."


def chat(root, key, name, stream):
    import openai

    messages = [{"role": "user", "content": f"Find {name}"}]
    function = {"name": "find", "description": f"Such as {name}.", "strict": True}
    tools = [{"type": "function", "function": function | {"parameters": SCHEMA | {"additionalProperties": False}}}]
    with openai.OpenAI(base_url=f"{root}/v1", api_key=key, max_retries=0, _strict_response_validation=True) as client:

        def ask():
            asked = {"model": "mock-1", "messages": messages, "tools": tools, "max_completion_tokens": LIMIT}
            if not stream:
                return client.chat.completions.create(**asked)
            with client.chat.completions.stream(**asked, stream_options={"include_usage": True}) as events:
                return events.get_final_completion()

        message = ask().choices[0].message
        (call,) = message.tool_calls
        arguments = json.loads(call.function.arguments)
        made = {"id": call.id, "type": "function", "function": {"name": "find", "arguments": call.function.arguments}}
        messages.append({"role": "assistant", "content": message.content, "tool_calls": [made]})
        messages.append({"role": "tool", "tool_call_id": call.id, "content": _room(arguments)})
        last = ask()
    return Heard(arguments, last.choices[0].message.content, last.usage.completion_tokens)


def responses(root, key, name, stream):
    import openai

    items = [{"role": "user", "content": f"Find {name}"}]
    tools = [{"type": "function", "name": "find", "description": f"Such as {name}.", "parameters": SCHEMA}]
    with openai.OpenAI(base_url=f"{root}/v1", api_key=key, max_retries=0, _strict_response_validation=True) as client:

        def ask():
            asked = {"model": "mock-1", "input": items, "tools": tools, "max_output_tokens": LIMIT, "store": False}
            if not stream:
                reply = client.responses.create(**asked)
                return reply, reply.output_text
            with client.responses.stream(**asked) as events:
                text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
                return events.get_final_response(), text

        first, _ = ask()
        call = first.output[-1]
        arguments = json.loads(call.arguments)
        added_by_the_sdk = {"parsed_arguments": True, "content": {"__all__": {"parsed"}}}
        items += [item.model_dump(exclude_none=True, exclude=added_by_the_sdk) for item in first.output]
        items.append({"type": "function_call_output", "call_id": call.call_id, "output": _room(arguments)})
        last, text = ask()
    assert text == last.output_text
    return Heard(arguments, text, last.usage.output_tokens)


def messages(root, key, name, stream):
    import anthropic

    turns = [{"role": "user", "content": f"Find {name}"}]
    tools = [{"name": "find", "description": f"Such as {name}.", "input_schema": SCHEMA}]
    with anthropic.Anthropic(base_url=root, api_key=key, max_retries=0, _strict_response_validation=True) as client:

        def ask():
            asked = {"model": "mock-1", "messages": turns, "tools": tools, "max_tokens": LIMIT}
            if not stream:
                return client.messages.create(**asked, thinking={"type": "adaptive"})
            with client.messages.stream(**asked, thinking={"type": "adaptive"}) as events:
                return events.get_final_message()

        first = ask()
        use = first.content[-1]
        result = {"type": "tool_result", "tool_use_id": use.id, "content": _room(use.input)}
        turns += [{"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
        last = ask()
    return Heard(use.input, last.content[-1].text, last.usage.output_tokens)


def gemini(root, key, name, stream):
    from google import genai
    from google.genai import types

    function = types.FunctionDeclaration(name="find", description=f"Such as {name}.", parameters_json_schema=SCHEMA)
    config = types.GenerateContentConfig(
        tools=[types.Tool(function_declarations=[function])],
        max_output_tokens=LIMIT,
        thinking_config=types.ThinkingConfig(include_thoughts=True),
    )
    with genai.Client(api_key=key, http_options={"base_url": root}) as client:
        session = client.chats.create(model="mock-1", config=config)

        def ask(message):
            return list(session.send_message_stream(message)) if stream else [session.send_message(message)]

        (call,) = (call for chunk in ask(f"Find {name}") for call in chunk.function_calls or ())
        last = ask(types.Part.from_function_response(name="find", response={"result": _room(call.args)}))
    return Heard(call.args, "".join(chunk.text or "" for chunk in last), last[-1].usage_metadata.candidates_token_count)


CONVERSATIONS = {"chat": chat, "responses": responses, "messages": messages, "gemini": gemini}
