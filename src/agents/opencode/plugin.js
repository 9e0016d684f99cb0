// Tells hooktel what OpenCode does. `hooktel init` writes this file, and `hooktel uninstall` removes it.
//
// It only listens. It changes nothing that it is shown, never throws, and makes no call wait.

import { spawn } from "node:child_process";

/** @type {string[]} */
const COMMAND = ["hooktel", "hook", "--agent", "opencode"];
/** How long one hook may hold up the next. They run in turn, so that events keep their order. */
const HOOK_PATIENCE_MS = 100;
/** How long the hooks that are left may hold up OpenCode's exit. */
const EXIT_PATIENCE_MS = 250;
/** How many events are kept for a session that has not been described yet. */
const MAX_UNPLACED = 64;
const REJECTED = "The user rejected permission";

/**
 * @typedef {Record<string, any>} Json
 *
 * @typedef {object} Reply A model's reply that is not complete yet.
 * @property {number} attempts
 * @property {Json[]} steps
 * @property {number} [lastCallAt]
 *
 * @typedef {object} Call
 * @property {Json} [part] Its first state that had its input.
 * @property {Json[]} early What was said of its permission before that.
 * @property {number} waitedMs
 * @property {number} [askedAt]
 *
 * @typedef {object} Session
 * @property {Json} about What every payload says of it.
 * @property {number} since Messages from before this time are old, or a fork's copies.
 * @property {string} [turnID]
 * @property {string} [model]
 * @property {Json} [prompt] The user's message whose text has not come yet.
 * @property {Map<string, Reply>} replies
 * @property {Map<string, Call>} calls
 * @property {string} [ending] The name of the error that ends its turn.
 * @property {boolean} [isIdle]
 */

/** @param {number} milliseconds */
function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds).unref());
}

/**
 * Runs one hook, which outlives OpenCode if it must.
 * @param {string} payload
 */
function runHook(payload) {
  return new Promise((resolve) => {
    // A project's plugin names no path, so the program is looked for in hooktel's own folder first.
    const ownFolder = process.env.HOOKTEL_HOME || `${process.env.HOME}/.local/share/hooktel`;
    const env = { ...process.env, PATH: `${ownFolder}/bin:${process.env.PATH}` };
    const hook = spawn(COMMAND[0], COMMAND.slice(1), { env, detached: true, stdio: ["pipe", "ignore", "ignore"] });
    hook.on("error", resolve).on("exit", resolve).unref();
    hook.stdin.on("error", resolve).end(payload);
  }).catch(() => {});
}

class Outbox {
  /** @type {string[]} */
  waiting = [];
  /** @type {Promise<unknown>} */
  sending = Promise.resolve();

  /** @param {Json} payload */
  add(payload) {
    this.waiting.push(JSON.stringify(payload));
    this.sending = this.sending.then(() => {
      const next = this.waiting.shift();
      return next && Promise.race([runHook(next), pause(HOOK_PATIENCE_MS)]);
    });
  }

  async finish() {
    await Promise.race([this.sending, pause(EXIT_PATIENCE_MS)]);
    this.waiting.splice(0).forEach(runHook);
  }
}

class Listener {
  outbox = new Outbox();
  /** @type {Map<string, Session>} */
  sessions = new Map();
  /** @type {Map<string, string>} The call that each open question is about. */
  questions = new Map();
  /** @type {Json[]} A resumed session's first prompt comes before anything describes the session. */
  unplaced = [];
  /** @type {string[]} */
  servers = [];
  loadedAt = Date.now();

  /**
   * @param {Session} session
   * @param {string} name
   * @param {Json} [details]
   */
  send(session, name, details) {
    const { about, turnID, model } = session;
    this.outbox.add({ opencode_event: name, session: about, turnID, model, ...details });
  }

  /** @param {Json} event */
  hear({ type, properties }) {
    if (type === "session.created" || type === "session.updated") {
      return this.onSession(properties.info, type === "session.created");
    }
    const session = this.sessions.get((properties.part ?? properties.info ?? properties).sessionID);
    if (!session) {
      if (type.startsWith("message.")) this.unplaced = [...this.unplaced, { type, properties }].slice(-MAX_UNPLACED);
      return;
    }
    if (type === "message.updated") this.onMessage(session, properties.info);
    if (type === "message.part.updated") this.onPart(session, properties.part);
    if (type === "permission.asked") this.onQuestion(session, properties);
    if (type === "permission.replied") this.onAnswer(session, properties);
    if (type === "session.status") this.onStatus(session, properties.status.type);
    if (type === "session.error" && session.turnID) session.ending = properties.error?.name;
  }

  /**
   * @param {Json} info
   * @param {boolean} isNew
   */
  onSession(info, isNew) {
    if (this.sessions.has(info.id)) return;
    const { id, agent, directory, version, parentID } = info;
    const rootID = parentID && (this.sessions.get(parentID)?.about.rootID ?? parentID);
    const about = { id, rootID, agent, directory, version };
    const since = Math.max(info.time.created, this.loadedAt);
    const session = { about, since, replies: new Map(), calls: new Map() };
    this.sessions.set(id, session);
    if (isNew || !parentID) this.send(session, isNew ? "session.created" : "session.resumed");
    this.unplaced.splice(0).forEach((event) => this.hear(event));
  }

  /**
   * @param {Session} session
   * @param {Json} message
   */
  onMessage(session, message) {
    const { id, role, time } = message;
    if (time.created < session.since) return;
    if (role === "user") {
      if (!message.summary) session.prompt = { id, agent: message.agent };
    } else if (!time.completed && !session.replies.has(id)) {
      session.replies.set(id, { attempts: 1, steps: [] });
      session.turnID ??= message.parentID;
      session.model = message.modelID;
    } else if (time.completed && session.replies.has(id)) {
      // An error also holds the provider's whole answer, with its headers.
      const { message: text, statusCode } = message.error?.data ?? {};
      const error = message.error && { name: message.error.name, data: { message: text, statusCode } };
      const { modelID, tokens, cost, summary } = message;
      const kept = { id, modelID, tokens, cost, summary, time, error };
      this.send(session, "reply.completed", { message: kept, ...session.replies.get(id) });
      session.replies.delete(id);
      session.ending = error?.name ?? session.ending;
      this.endTurnIfOver(session);
    }
  }

  /**
   * @param {Session} session
   * @param {Json} part
   */
  onPart(session, part) {
    const { prompt } = session;
    if (part.type === "text" && !part.synthetic && !part.ignored && prompt && prompt.id === part.messageID) {
      session.turnID ??= prompt.id;
      session.about.agent ??= prompt.agent;
      session.prompt = undefined;
      session.isIdle = false;
      this.send(session, "prompt", { text: part.text });
    } else if (part.type === "tool") {
      this.onCall(session, part);
    } else if (part.type === "step-finish") {
      session.replies.get(part.messageID)?.steps.push({ tokens: part.tokens, cost: part.cost });
    }
  }

  /**
   * @param {Session} session
   * @param {Json} part
   */
  onCall(session, { callID, tool, messageID, state }) {
    const { status, input, output, error, time, metadata = {} } = state;
    const reply = session.replies.get(messageID);
    const hasEnded = status === "completed" || status === "error";
    // An old call is updated again when its output is pruned.
    if (!session.calls.has(callID) && reply && !hasEnded) session.calls.set(callID, { early: [], waitedMs: 0 });
    const call = session.calls.get(callID);
    if (!call || status === "pending") return;

    const subagent = this.sessions.get(metadata.sessionId);
    if (subagent) subagent.about.callID = callID;
    const servers = this.servers;
    if (!call.part) {
      call.part = { callID, tool, state: { input } };
      if (reply) reply.lastCallAt = time?.start;
      this.send(session, "call.started", { part: call.part, servers });
      call.early.forEach(({ name, details }) => this.send(session, name, details));
    }
    if (hasEnded) {
      const { exit, background, interrupted, exists } = metadata;
      const last = { status, input, output, error, time, metadata: { exit, background, interrupted, exists } };
      this.send(session, "call.ended", { part: { callID, tool, state: last }, servers, waitedMs: call.waitedMs });
      session.calls.delete(callID);
      if (error?.startsWith(REJECTED) && !error.includes("feedback")) session.ending = "Rejected";
    }
  }

  /**
   * @param {Session} session
   * @param {Json} question
   */
  onQuestion(session, { id, tool }) {
    const call = session.calls.get(tool?.callID);
    if (!call) return;
    call.askedAt = Date.now();
    this.questions.set(id, tool.callID);
    this.sendOnceStarted(session, call, "permission.asked", { callID: tool.callID });
  }

  /**
   * @param {Session} session
   * @param {Json} answer
   */
  onAnswer(session, { requestID, reply }) {
    const callID = this.questions.get(requestID) ?? "";
    this.questions.delete(requestID);
    const call = session.calls.get(callID);
    if (!call?.askedAt) return;
    call.waitedMs += Date.now() - call.askedAt;
    this.sendOnceStarted(session, call, "permission.replied", { callID, reply });
  }

  /**
   * @param {Session} session
   * @param {Call} call
   * @param {string} name
   * @param {Json} details
   */
  sendOnceStarted(session, call, name, details) {
    if (call.part) this.send(session, name, details);
    else call.early.push({ name, details });
  }

  /**
   * @param {Session} session
   * @param {string} status
   */
  onStatus(session, status) {
    if (status === "retry") session.replies.forEach((reply) => reply.attempts++);
    // A turn can be set to go on after a refusal.
    if (status === "busy" && session.ending === "Rejected" && session.replies.size) session.ending = undefined;
    session.isIdle = status === "idle";
    this.endTurnIfOver(session);
  }

  /**
   * After an error, a session is idle before its last reply is complete.
   * @param {Session} session
   */
  endTurnIfOver(session) {
    if (!session.isIdle || !session.turnID || session.replies.size) return;
    this.send(session, "turn.ended", { ending: session.ending });
    session.turnID = session.ending = undefined;
  }

  async dispose() {
    for (const session of this.sessions.values()) {
      if (!session.about.rootID) this.send(session, "session.ended");
    }
    await this.outbox.finish();
  }
}

/** @param {() => unknown} work */
async function quietly(work) {
  try {
    await work();
  } catch {
    // OpenCode would print the error, or fail for it.
  }
}

/** @param {{directory: string}} context */
export const Hooktel = async ({ directory }) => {
  // The user and the project can each have a copy of this file.
  const claim = Symbol.for(`hooktel ${directory}`);
  if (Reflect.has(globalThis, claim)) return {};
  Reflect.set(globalThis, claim, true);
  const listener = new Listener();
  return {
    /** @param {Json} config Only its servers' names are read. It also holds credentials. */
    config: (config) => quietly(() => (listener.servers = Object.keys(config.mcp ?? {}))),
    /** @param {{event: Json}} news */
    event: (news) => quietly(() => listener.hear(news.event)),
    dispose: () => quietly(() => Reflect.deleteProperty(globalThis, claim) && listener.dispose()),
  };
};
