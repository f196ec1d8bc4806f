"""The demo model's prepared replies."""

import re
import secrets
from dataclasses import dataclass

NOTICE = (
    "_I am Driplet's demo model, and my replies are prepared. Set `LLM_PROVIDER` for a real one._"
)
GREETING = """\
Hello! This reply is reaching you **a few letters at a time**, as a real model's would.

Ask me for a *story*, a *list*, some *code* or a *table*. Add the word *long* to see a reply \
that outgrows one message."""
STORY = """\
## The keeper of the rain

In a town where it had not rained for a year, the clockmaker kept **one drop of water** in a \
thimble. Every morning she carried it to the roof and showed it the sky. "That is where you \
come from," she said. "No hurry."

On the four hundredth morning the thimble was empty. She was still looking under the table \
when something tapped on the window: *once*, then twice, then too often to count.

The drop had gone home, and it had told **everyone** about her."""
LIST = """\
## A better pot of tea

1. **Start with cold water.** Fresh from the tap is fine.
2. **Warm the pot**, so that the leaves do not get a chill.
3. **Mind the heat:**
   - green tea likes about 80 °C
   - black tea wants a full boil
4. **Wait three minutes.** This is the *hard* part.

> The second cup is for whoever did the waiting."""
CODE = """\
Here is a generator that hands out text **a little at a time**:

```python
import asyncio


async def drip(text: str, size: int = 4):
    for start in range(0, len(text), size):
        yield text[start : start + size]
        await asyncio.sleep(0.02)
```

Pass it to `ctx.stream(drip("Hello"))`, and the chat shows it as it comes."""
TABLE = """\
## Three ways to cross town

| By | Minutes | Best for |
|---|---|---|
| Foot | 50 | Thinking |
| Bicycle | 15 | Arriving awake |
| Tram | 20 | Rainy days |

The bicycle **wins on time**, unless you count the search for its key."""
_REPLIES = {
    "stor(y|ies)|tale": STORY,
    "list|steps": LIST,
    "code|python": CODE,
    "table": TABLE,
    "song": "A fine choice. Coming right up!",
}
_PLACES = (
    ("the spring", "a fern", "to start small"),
    ("the brook", "a heron", "to keep still when it matters"),
    ("the mill", "an old wheel", "that going round is also work"),
    ("the marsh", "a choir of frogs", "to let others finish"),
    ("the lake", "a sunken bell", "that depth is mostly patience"),
    ("the falls", "a young salmon", "to let go all at once"),
    ("the orchard", "a thirsty root", "to give without being seen"),
    ("the canal", "a coal barge", "to carry more than its own weight"),
    ("the city", "a stone bridge", "that every crowd is made of ones"),
    ("the delta", "a lost rowing boat", "that many ways can all be right"),
    ("the harbour", "a lighthouse", "to say one thing clearly"),
    ("the sea", "the morning sun", "that an ending is a way up"),
)
LONG = "## A drop goes to sea\n\n" + "\n\n".join(
    f"**Day {day}: {place}.** The drop reached {place} with no idea of what came next, and there "
    f"it met {friend}. They kept each other company until the light changed, and from {friend} "
    f"it learned *{lesson}*. It would gladly have stayed at {place} for good, but water is poor "
    f"at staying. So at the end of day {day} it thanked {friend}, found the lowest way out, and "
    f"went on downhill, a little wiser and exactly the same size."
    for day, (place, friend, lesson) in enumerate(_PLACES, 1)
)


def _prepared_for(prompt: str) -> str:
    def asks(words: str) -> bool:
        return bool(re.search(rf"\b({words})\b", prompt, re.IGNORECASE))

    parts = [reply for words, reply in _REPLIES.items() if asks(words)]
    if asks("long"):
        parts.append(LONG)
    return "\n\n".join([*(parts or [GREETING]), NOTICE])


@dataclass(frozen=True)
class _Call:
    id: str
    name: str
    arguments: str


def call_asked_for(lines: list[tuple[str, str]]) -> _Call | None:
    """By a message such as `call cancel {"order": 7}`, so that tools can be tried with no model."""
    role, text = lines[-1]
    found = re.findall(r"\bcall (\w+) *(\{.*\})", text) if role == "user" else []
    return _Call(f"call_{secrets.token_hex(8)}", *found[-1]) if found else None


def reply_to(lines: list[tuple[str, str]]) -> str:
    """`lines` has each message's role and text."""
    prompts = [text for role, text in lines if role == "user"] or [""]
    role, text = lines[-1]
    # Driplet adds a note after a confirmed tool's result.
    if text.startswith("[Not from the user") and len(lines) > 1 and lines[-2][0] == "tool":
        role, text = lines[-2]
    if role == "tool":
        return f"The tool answered: {text}"
    if role == "assistant":
        return _rest(_prepared_for(prompts[-1]), text)
    going_on = re.search(r"\b(continue|go on|carry on)\b", text, re.IGNORECASE)
    if going_on and len(lines) > 1 and lines[-2][0] == "assistant":
        return _rest(_prepared_for(prompts[-2] if len(prompts) > 1 else ""), lines[-2][1])
    return _prepared_for(prompts[-1])


def _rest(reply: str, delivered: str) -> str:
    """What follows `delivered`, which may have lost its markup on the way to the user."""
    if reply.startswith(delivered):
        rest = reply[len(delivered) :]
    else:
        position = 0
        for word in re.findall(r"[^\W_]+", delivered):
            if (found := reply.find(word, position)) >= 0:
                position = found + len(word)
        rest = re.sub(r"^\S*", "", reply[position:]) if position else reply
    return rest or "That was all of it. Ask me for a *story*, a *list*, some *code* or a *table*."
