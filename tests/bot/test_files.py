"""What the responder makes of each kind of file."""

import pytest

from driplet import AttachmentUnreadable, Bot, Texts
from driplet.llm import ContextFullError
from driplet.testing import BotTester

pytestmark = pytest.mark.looptime
TEXTS = Texts()


def responder(*answers):
    bot = Bot()
    bot.respond_with_ai()
    return BotTester(bot, answers=answers or ["Yes."])


def question(tester):
    return tester.model.requests[-1].messages[-1].text


@pytest.mark.parametrize("saved", [b"a,\xc3\xa9\nb,2\n", b"\xef\xbb\xbfa,\xc3\xa9\r\nb,2\r\n"])
async def test_a_text_file_is_quoted_to_the_model_and_kept_out_of_the_transcript(saved):
    tester = responder()
    assert await tester.send("Sum?", files={"a.csv": saved}) == ["Yes."]
    assert question(tester).endswith("Sum?\n\n[contents of the file: a.csv]\n> a,é\n> b,2")
    assert tester.history[0] == ("user", "[document: a.csv] Sum?")


async def test_a_long_text_file_is_cut_and_dropped_if_the_model_still_has_no_room():
    tester = responder([ContextFullError()], "Yes.")
    said = await tester.send("Sum?", files={"a.txt": b"x" * 500_000})
    first = tester.model.requests[0].messages[-1].text
    assert len(first) < 101_000 and first.endswith("[the rest is left out]")
    assert said == [f"Yes.\n\n{TEXTS.file_unreadable}"] and "xxx" not in question(tester)


@pytest.mark.parametrize(
    ("name", "data", "alone"),
    [
        ("a.zip", b"PK", TEXTS.file_unreadable),
        ("a.bin", b"\0\1", TEXTS.file_unreadable),
        ("gone.pdf", None, TEXTS.file_unreadable),
        ("a.png", b"<svg>", TEXTS.photo_unreadable),
        ("a.mp4", b"", TEXTS.unreadable),
    ],
)
async def test_a_file_that_cannot_be_read_gets_a_notice_and_its_caption_an_answer(
    name, data, alone
):
    tester = responder()
    assert await tester.send(files={name: data}) == [alone] and not tester.model.requests
    (said,) = await tester.send("Open today?", files={name: data})
    assert said.startswith("Yes.\n\nSorry, I couldn't open")
    assert f"{name}]. Answer the rest" in question(tester)


async def test_a_handlers_history_has_the_words_of_a_voice_note_and_read_has_a_limit():
    bot = Bot()

    @bot.message
    async def echo(ctx):
        with pytest.raises(AttachmentUnreadable, match="larger than 3 bytes"):
            await ctx.message.attachments[0].read(3)
        await ctx.reply(f"{(await ctx.history())[-1]['content']}/{ctx.message.speech}")

    assert await BotTester(bot).send(voice="Open?") == ["[voice] Open?/Open?"]


@pytest.mark.parametrize("content", [{"voice": "hi"}, {"details": "[sticker]"}])
async def test_a_bot_of_commands_alone_says_that_it_reads_only_text(content):
    assert await BotTester(Bot()).send(**content) == [TEXTS.unreadable]


@pytest.mark.parametrize(
    ("encoding", "read"), [("utf-16", "> größe"), ("utf-8", "> größe"), ("cp1252", "lost letter]")]
)
async def test_a_spreadsheets_text_is_read_or_the_model_is_told_what_is_lost(encoding, read):
    tester = responder("Fine.")
    files = {"sizes.csv": "größe".encode(encoding), "bill.pdf": b"\xef\xbb\xbf\r\n%PDF-1.4\0"}
    assert await tester.send(files=files) == ["Fine."]
    assert question(tester).endswith(read)
    assert tester.model.requests[0].messages[-1].pdfs[0].data == b"%PDF-1.4\0"
