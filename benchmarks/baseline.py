"""The usual one-function bot, doing what Driplet does up to a reply's first text.

It reads its secrets, checks the webhook's, drops a repeated update, logs, counts the user's turn,
reads the history, shows typing, and streams the model's Markdown into a formatted Telegram
message. It has no queue, lease or journal.
"""

import hmac
import os
import time

import boto3
from aws_lambda_powertools import Logger, Metrics
from fastapi import FastAPI, HTTPException, Request
from mangum import Mangum
from openai import AsyncOpenAI
from telegram import Bot, Update
from telegramify_markdown import markdownify

TABLE = os.environ["DRIPLET_TABLE"]

logger, metrics = Logger(), Metrics(namespace="Baseline")
pages = boto3.client("ssm").get_paginator("get_parameters_by_path")
settings = {
    parameter["Name"].rpartition("/")[2]: parameter["Value"]
    for page in pages.paginate(Path=os.environ["DRIPLET_SECRETS_PATH"], WithDecryption=True)
    for parameter in page["Parameters"]
}
dynamodb = boto3.client("dynamodb")
telegram = Bot(settings["TELEGRAM_BOT_TOKEN"], base_url=f"{settings['TELEGRAM_API_URL']}/bot")
model = AsyncOpenAI(api_key=settings["LLM_API_KEY"], base_url=settings["LLM_BASE_URL"])
app = FastAPI()
handler = Mangum(app, lifespan="off")


@app.post("/webhooks/telegram")
async def webhook(request: Request):
    given = request.headers.get("x-telegram-bot-api-secret-token", "")
    if not hmac.compare_digest(given, settings["TELEGRAM_WEBHOOK_SECRET"]):
        raise HTTPException(401)
    message = Update.de_json(await request.json(), telegram).message
    try:
        remember(message, "user", message.text, ConditionExpression="attribute_not_exists(pk)")
    except dynamodb.exceptions.ConditionalCheckFailedException:
        return {"ok": True}
    logger.info("Message accepted")
    dynamodb.update_item(
        TableName=TABLE,
        Key={"pk": {"S": f"baseline-usage:{message.from_user.id}"}, "sk": {"S": "today"}},
        UpdateExpression="ADD turns :one",
        ConditionExpression="attribute_not_exists(turns) OR turns < :cap",
        ExpressionAttributeValues={":one": {"N": "1"}, ":cap": {"N": "200"}},
    )
    history = dynamodb.query(
        TableName=TABLE,
        KeyConditionExpression="pk = :chat",
        ExpressionAttributeValues={":chat": {"S": f"baseline:{message.chat_id}"}},
        ConsistentRead=True,
    )["Items"]
    await telegram.send_chat_action(message.chat_id, "typing")
    prompt = [{"role": item["role"]["S"], "content": item["text"]["S"]} for item in history]
    text, sent = "", None
    async for chunk in await model.chat.completions.create(
        model=settings["LLM_MODEL"], messages=prompt, stream=True
    ):
        text += chunk.choices[0].delta.content or "" if chunk.choices else ""
        if text.strip() and not sent:
            sent = await telegram.send_message(message.chat_id, markdownify(text), "MarkdownV2")
    if sent.text != text.strip():
        await sent.edit_text(markdownify(text), "MarkdownV2")
    remember(message, "assistant", text)
    metrics.add_metric("TurnsAnswered", "Count", 1)
    metrics.flush_metrics()
    return {"ok": True}


def remember(message, role, text, **condition):
    item = {
        "pk": {"S": f"baseline:{message.chat_id}"},
        "sk": {"S": f"{message.message_id:012}-{int(role == 'assistant')}"},
        "role": {"S": role},
        "text": {"S": text},
        "expires": {"N": str(int(time.time()) + 86_400)},
    }
    dynamodb.put_item(TableName=TABLE, Item=item, **condition)
