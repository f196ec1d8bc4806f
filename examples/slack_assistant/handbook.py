"""A small MCP server to try the assistant with. Run it, and it listens on port 8000."""

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

PAGES = {
    "Holidays": "Everyone has 28 days of holiday a year. Ask your lead two weeks ahead.",
    "Expenses": "Hand in receipts within 30 days. Anything over 200 euros needs approval first.",
    "Laptops": "A laptop is replaced after three years, or at once if it breaks.",
}

server = MCPServer("handbook")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def search_handbook(word: str) -> str:
    """The pages of the company's handbook that contain this word."""
    pages = (f"{title}: {text}" for title, text in PAGES.items())
    return "\n".join(page for page in pages if word.lower() in page.lower()) or "No page has it."


if __name__ == "__main__":
    server.run("streamable-http")
