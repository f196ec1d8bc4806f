"""A Slack assistant on the OpenAI Agents SDK, which looks things up through an MCP server."""

from functools import cache

from agents import Agent, OpenAIResponsesModel, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from openai import AsyncOpenAI

from driplet import Bot, Context, Texts

INSTRUCTIONS = """\
You answer colleagues' questions in Slack. Search the handbook first, and name the page that you
used. If it does not have the answer, say so."""

# Or the SDK would upload each conversation to OpenAI's dashboard.
set_tracing_disabled(True)

bot = Bot(texts=Texts(using_tool="Reading the handbook…"))


@cache  # One client for each worker keeps its connection warm.
def model(name: str, url: str, key: str) -> OpenAIResponsesModel:
    return OpenAIResponsesModel(name, AsyncOpenAI(base_url=url, api_key=key))


@bot.message
async def answer(ctx: Context) -> None:
    llm = model(ctx.secret("LLM_MODEL"), ctx.secret("LLM_BASE_URL"), ctx.secret("LLM_API_KEY"))
    # Its tools only read, so it does no harm if a crash makes this handler run again.
    async with MCPServerStreamableHttp({"url": ctx.secret("HANDBOOK_URL")}) as handbook:
        agent = Agent("assistant", instructions=INSTRUCTIONS, model=llm, mcp_servers=[handbook])
        await ctx.stream(Runner.run_streamed(agent, await ctx.history()), can_stop=True)
