"""Every streaming call of the real packages, as a user writes it, against a model at `url`.

The packages are imported inside the functions, since only `.venv-frameworks` has them.
"""

from functools import partial

from tests.sources.wire import HIDDEN

KEY = "not-a-key"
ASK = [{"role": "user", "content": "Weather?"}]
# Some clients close their connections when they are collected.
_clients = []


def weather(city: str) -> str:
    """The weather in a city."""
    return f"{HIDDEN} and sunny"


def openai_client(url, sync=False):
    import openai

    return (openai.OpenAI if sync else openai.AsyncOpenAI)(api_key=KEY, base_url=url, max_retries=0)


def chat(url, sync=False):
    return openai_client(url, sync).chat.completions.create(model="m", messages=ASK, stream=True)


def chat_helper(url, sync=False):
    return openai_client(url, sync).chat.completions.stream(model="m", messages=ASK)


def responses(url, sync=False):
    return openai_client(url, sync).responses.create(model="m", input=ASK, stream=True)


def responses_helper(url, sync=False):
    return openai_client(url, sync).responses.stream(model="m", input=ASK)


def anthropic_client(url, sync):
    import anthropic

    client = anthropic.Anthropic if sync else anthropic.AsyncAnthropic
    return client(api_key=KEY, base_url=url, max_retries=0)


def anthropic_raw(url, sync=False):
    messages = anthropic_client(url, sync).messages
    return messages.create(model="m", max_tokens=99, messages=ASK, stream=True)


def anthropic_helper(url, sync=False):
    return anthropic_client(url, sync).messages.stream(model="m", max_tokens=99, messages=ASK)


def anthropic_runner(url, sync=False):
    import anthropic

    async def look(city: str) -> str:
        return weather(city)

    tool = anthropic.beta_tool(weather) if sync else anthropic.beta_async_tool(look, name="weather")
    return anthropic_client(url, sync).beta.messages.tool_runner(
        model="m", max_tokens=99, messages=ASK, tools=[tool], stream=True
    )


def google_client(url, sync):
    from google import genai

    _clients.append(genai.Client(api_key=KEY, vertexai=False, http_options={"base_url": url}))
    return _clients[-1] if sync else _clients[-1].aio


def google(url, sync=False):
    return google_client(url, sync).models.generate_content_stream(model="m", contents="Weather?")


def google_chat(url, sync=False):
    chat = google_client(url, sync).chats.create(model="m", config={"tools": [weather]})
    return chat.send_message_stream("Weather?")


def google_interactions(url, sync=False):
    return google_client(url, sync).interactions.create(model="m", input="Weather?", stream=True)


def pydantic_agent(url):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(openai_client=openai_client(url))
    return Agent(OpenAIChatModel("m", provider=provider), tools=[weather])


def langchain_model(url, api="chat", **options):
    if api == "anthropic":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model="m", api_key=KEY, base_url=url, max_tokens=99, **options)
    from langchain_openai import ChatOpenAI

    options |= {"use_responses_api": api == "responses", "stream_usage": True, "streaming": True}
    return ChatOpenAI(model="m", api_key=KEY, base_url=url, max_retries=0, **options)


def langchain(url, sync=False, **options):
    model = langchain_model(url, **options)
    return model.stream(ASK) if sync else model.astream(ASK)


def langchain_agent(url, api="chat", tools=(weather,), **options):
    from langchain.agents import create_agent

    return create_agent(langchain_model(url, api), tools, **options)


def langgraph(url, sync=False, api="chat", stream_mode="messages", **options):
    agent = langchain_agent(url, api)
    stream = agent.stream if sync else agent.astream
    return stream({"messages": ASK}, stream_mode=stream_mode, **options)


def openai_agents(url, api="responses"):
    import agents

    agents.set_tracing_disabled(True)
    model = agents.OpenAIResponsesModel if api == "responses" else agents.OpenAIChatCompletionsModel
    tools = [agents.function_tool(weather)]
    agent = agents.Agent("bot", model=model("m", openai_client(url)), tools=tools)
    return agents.Runner.run_streamed(agent, ASK)


def strands_agent(url, api="chat", **options):
    import strands
    from strands.models.anthropic import AnthropicModel
    from strands.models.openai import OpenAIModel

    client = {"api_key": KEY, "base_url": url}
    if api == "chat":
        model = OpenAIModel(client_args=client, model_id="m")
    else:
        model = AnthropicModel(client_args=client, model_id="m", max_tokens=99)
    return strands.Agent(model, tools=[strands.tool(weather)], callback_handler=None, **options)


def _sync_too(*calls):
    named = {call.__name__: call for call in calls}
    return named | {f"{name} sync": partial(call, sync=True) for name, call in named.items()}


_ALL_MODES = ["messages", "updates", "values", "tools", "custom", "tasks", "debug"]
# Each makes one request.
MODELS = {
    **_sync_too(chat, chat_helper, responses, responses_helper, anthropic_raw, anthropic_helper),
    **_sync_too(google, google_interactions, langchain),
    "langchain responses": partial(langchain, api="responses"),
    "langchain anthropic": partial(langchain, api="anthropic"),
    "langchain blocks": partial(langchain, api="anthropic", output_version="v1"),
}
# Each runs a tool that the model asks for, and asks again.
AGENTS = {
    **_sync_too(anthropic_runner, google_chat, langgraph),
    "langgraph responses": partial(langgraph, api="responses"),
    "langgraph anthropic": partial(langgraph, api="anthropic"),
    "langgraph modes": partial(langgraph, stream_mode=_ALL_MODES),
    "langgraph subgraphs": partial(langgraph, subgraphs=True),
    "langgraph modes subgraphs": partial(langgraph, stream_mode=_ALL_MODES, subgraphs=True),
    "langgraph v2": partial(langgraph, stream_mode=_ALL_MODES, version="v2"),
    "langgraph events": lambda url: langchain_agent(url).astream_events({"messages": ASK}),
    "pydantic_ai": lambda url: pydantic_agent(url).run_stream_events("Weather?"),
    "openai_agents": openai_agents,
    "openai_agents events": lambda url: openai_agents(url).stream_events(),
    "openai_agents chat": partial(openai_agents, api="chat"),
    "strands": lambda url: strands_agent(url).stream_async("Weather?"),
    "strands anthropic": lambda url: strands_agent(url, "anthropic").stream_async("Weather?"),
}
# It stops at the first text, so it runs only the tools that come before any.
FINAL_TEXT = {"pydantic_ai run_stream": lambda url: pydantic_agent(url).run_stream("Weather?")}
CALLS = MODELS | AGENTS | FINAL_TEXT
