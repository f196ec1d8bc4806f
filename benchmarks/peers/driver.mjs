// `node driver.mjs vercel|grammy TUNING` streams a reply with that library for each line of input.

import { createInterface } from "node:readline";
import { Readable } from "node:stream";

const { env } = process;
const tuning = JSON.parse(process.argv[3]);
const abandoned = new Set();
console.log = console.info = console.debug = console.error;

const libraries = {
  async vercel() {
    const { Chat } = await import("chat");
    const { createTelegramAdapter } = await import("@chat-adapter/telegram");
    const { createMemoryState } = await import("@chat-adapter/state-memory");
    const telegram = createTelegramAdapter({
      apiUrl: env.TELEGRAM_API_URL,
      secretToken: env.TELEGRAM_WEBHOOK_SECRET,
      mode: "webhook",
      ...(tuning.update_ms && {
        nativeStreaming: true,
        longMessages: "split",
        streamingEditIntervalMs: tuning.edit_ms,
      }),
    });
    const bot = new Chat({
      userName: "bot",
      adapters: { telegram },
      state: createMemoryState(),
      ...(tuning.update_ms && {
        fallbackStreamingPlaceholderText: null,
        streamingUpdateIntervalMs: tuning.update_ms,
      }),
    });
    await bot.initialize();
    return ({ chat, topic }, source) =>
      bot.thread(["telegram", chat, topic].filter(Boolean).join(":")).post(source);
  },

  async grammy() {
    const { Api } = await import("grammy");
    const { autoRetry } = await import("@grammyjs/auto-retry");
    const { streamApi } = await import("@grammyjs/stream");
    const api = new Api(env.TELEGRAM_BOT_TOKEN, { apiRoot: env.TELEGRAM_API_URL });
    api.config.use(autoRetry());
    return ({ id, chat, topic }, source) => {
      const thread = topic ? { message_thread_id: topic } : {};
      return streamApi(api.raw).streamMarkdown(chat, id + 1, source, thread, thread);
    };
  },
};

async function* tokens({ chat, request }) {
  const response = await fetch(`${env.LLM_BASE_URL}/chat/completions`, {
    method: "POST",
    body: JSON.stringify(request),
  });
  for await (const line of createInterface({ input: Readable.fromWeb(response.body) })) {
    if (abandoned.has(chat)) return;
    const token = line.startsWith("data: {") && JSON.parse(line.slice(6)).choices[0].delta.content;
    if (token) yield token;
  }
}

// A library's failure is judged by what the chat shows, and must not end the other replies.
process.on("unhandledRejection", console.error);

const stream = await libraries[process.argv[2]]();
for await (const line of createInterface({ input: process.stdin })) {
  const job = JSON.parse(line);
  (job.abandon ? Promise.resolve(abandoned.add(job.abandon)) : stream(job, tokens(job)))
    .catch((error) => console.error(String(error)))
    .then(() => process.stdout.write(`${JSON.stringify({ id: job.id })}\n`));
}
